from types import SimpleNamespace

from consigne.ai.streaming import TextStream
from tests.support.client import until


async def test_the_first_piece_goes_at_once_and_those_close_behind_it_are_joined():
    sent = []
    with TextStream(SimpleNamespace(stream=lambda text: text and sent.append(text))) as stream:
        for piece in "One", ", two", ", three":
            stream.add(piece)
        assert sent == ["One"]
        await until(lambda: sent == ["One", ", two, three"])  # A model that pauses does not hold its text back.
        stream.add(", four")
        stream.add(".")
    assert "".join(sent) == "One, two, three, four."
