"""Files of environment variables, such as `.env`."""

import os
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

PREFIX = "CONSIGNE_"


class EnvFileError(ValueError):
    """The message quotes no line, since any of them may hold a secret."""


def read(path: Path) -> dict[str, str]:
    """The file's variables.

    A malformed line that mentions CONSIGNE_ is an error. Any other may be meant for another program, and is skipped.
    """
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        raise EnvFileError(f"{path} is not text in UTF-8. Save it in that encoding.") from None
    except OSError as error:
        raise EnvFileError(f"{path} cannot be read: {error.strerror}.") from None
    for name, value, (written, line), faulty in parse_stream(StringIO(text)):
        if (faulty or (name and value is None)) and PREFIX in written.upper():
            # The parser gives the number of the first of the blank lines before the faulty one.
            line += written[: len(written) - len(written.lstrip())].count("\n")
            raise EnvFileError(f"Line {line} of {path} is not of the form NAME=value.")
    return {name: value for name, value in dotenv_values(stream=StringIO(text)).items() if value is not None}


def local() -> dict[str, str]:
    """The variables of the `.env` in the current folder. A folder of that name is ignored: it is often a venv."""
    path = Path(".env")
    return read(path.resolve()) if path.exists() and not path.is_dir() else {}


def export_local() -> None:
    """Adds the variables of `.env` to the environment, for the app and its libraries. It overrides none that is set."""
    for name, value in local().items():
        if name not in os.environ or (name.startswith(PREFIX) and not os.environ[name]):
            os.environ[name] = value
