"""Rewrites the tables of docs/settings.md from the fields of `consigne.Settings`."""

import re
from pathlib import Path

from consigne import Settings
from consigne.engine.settings import EngineSettings
from consigne.sign_in_settings import SignInSettings
from consigne.transports.settings import TransportSettings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
_SECTIONS = {"Your own users": SignInSettings, "Engine": EngineSettings, "Transports": TransportSettings}
_TABLE = re.compile(
    r"^(## ([^\n]+)\n(?:(?!\| Variable|## )[^\n]*\n)*\| Variable.*\n\|---.*\n)(?:\|.*\n)*", re.MULTILINE
)


def _section_of(name):
    if name.startswith("max_"):
        return "Limits"
    return next((title for title, group in _SECTIONS.items() if name in group.model_fields), "Server")


def _row(name, field):
    default = str(field.default).lower() if isinstance(field.default, bool) else field.default
    shown = "" if default in (None, "", (), {}) or field.default_factory else f"`{default}`"
    return f"| `CONSIGNE_{name.upper()}` | {shown} | {field.description} |\n"


def current_text():
    def table(match):
        fields = Settings.model_fields.items()
        return match[1] + "".join(_row(name, field) for name, field in fields if _section_of(name) == match[2])

    return _TABLE.sub(table, PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(current_text(), "utf-8")
