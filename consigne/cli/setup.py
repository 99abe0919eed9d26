"""Turns options into settings and an app, or into one line that says why not."""

import importlib
import os
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from consigne.cli.exits import CommandError

if TYPE_CHECKING:
    from consigne.app import App
    from consigne.settings import Settings


@dataclass(frozen=True)
class Setup:
    """The options that say which agents run, and on which database."""

    app: str | None = None
    db: str | None = None
    model: str | None = None
    mcp_config: Path | None = None

    def load_app(self) -> "App":
        if self.mcp_config and not self.model:
            raise CommandError("--mcp-config gives tools to the `assistant` agent, which needs --model.")
        app = _import_app(self.app or "consigne.builtin:app")
        if self.model:
            _add_assistant(app, self.model, self.mcp_config)
        return app


def load_settings(**options: Any) -> "Settings":
    """An option that is not None wins over its variable."""
    from pydantic import ValidationError
    from pydantic_settings import SettingsError

    from consigne.settings import Settings

    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings(**given)
    except ValidationError as error:
        # Not the value itself, which may be a secret.
        fault = error.errors()[0]
        name = "_".join(part for part in fault["loc"] if isinstance(part, str))
        culprit = f"--{name}" if name in given else f"CONSIGNE_{name.upper()}" if name else "A setting"
        raise CommandError(f"{culprit} is not valid: {fault['msg'].removeprefix('Value error, ')}") from error
    except SettingsError as error:
        raise CommandError(f"A CONSIGNE_ variable is not valid: {error}: {error.__cause__}") from error


def _import_app(reference: str) -> "App":
    from consigne.app import App

    source, _, attribute = reference.rpartition(":") if ":" in reference else (reference, "", "app")
    try:
        module = _import_module(source)
    except Exception as error:
        raise CommandError(f"Cannot import {source}: {_describe(error)}") from error
    app = getattr(module, attribute, None)
    if not isinstance(app, App):
        found = [f"{source}:{name}" for name, value in vars(module).items() if isinstance(value, App)]
        advice = f"Did you mean {found[0]}?" if found else "It needs `app = consigne.App()`."
        raise CommandError(f"{source} has no App named {attribute!r}. {advice}")
    return app


def _import_module(source: str) -> ModuleType:
    sys.path.insert(0, os.getcwd())
    if not source.endswith(".py"):
        return importlib.import_module(source)
    from importlib.util import module_from_spec, spec_from_file_location

    path = Path(source).expanduser().resolve()
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    sys.path.insert(0, str(path.parent))
    # A file named like a module that is already loaded, such as email.py, must not take its place.
    name = f"{path.stem}_app" if path.stem in sys.modules else path.stem
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(error: Exception) -> str:
    """The error, and the line of the user's module that led to it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def _add_assistant(app: "App", model: str, mcp_config: Path | None) -> None:
    try:
        from consigne.ai.pydantic_ai import assistant

        assistant.add(app, model, mcp_config)
    except Exception as error:
        raise CommandError(f"Cannot add the assistant: {error}") from error
