"""Splits text into the words that searches match, in the same way for tasks and for queries.

Doing this here, and not in each database, gives the same results on SQLite and PostgreSQL in every locale.
"""

import re
import unicodedata

SEARCHED_CHARACTERS = 100_000
"""How much of a task's text is indexed. PostgreSQL's index takes at most 1 MB of words for a row."""
_WORD_LENGTH = 60

_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\ufe00-\ufe0f\u00ad\u200c\u200d]")
_WITHOUT_SPACES = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+"
)
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words."""
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
"""Letters that Unicode does not split into a plain letter and an accent."""


class _Translation(dict[int, str]):
    """For `str.translate`: punctuation separates words, and an emoji is a word by itself."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category == "So":
            translated = f" {character} "
        else:
            translated = _PLAIN_LETTERS.get(character, character) if category[0] in "LMN" else " "
        self[code] = translated
        return translated


_TRANSLATION = _Translation()


def words_of(text: str) -> list[str]:
    """The distinct words, in lower case and without accents. The only ASCII characters in them are a-z and 0-9."""
    text = text[:SEARCHED_CHARACTERS]
    if text.isascii():
        text = text.lower().translate(_TRANSLATION)
    else:
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))
        text = unicodedata.normalize("NFC", text)[:SEARCHED_CHARACTERS].translate(_TRANSLATION)
        text = _WITHOUT_SPACES.sub(_pairs, text)
    return list({word[:_WORD_LENGTH]: None for word in text.split()})


def _pairs(run: re.Match[str]) -> str:
    """Each character with the next, so that any part of the run can be found."""
    return "".join(f" {run[0][start : start + 2]} " for start in range(len(run[0])))


def searchable(text: str) -> str:
    """The words as they are stored. Each follows a space, so `LIKE '% word%'` finds those that start with `word`."""
    return " " + " ".join(words_of(text))
