"""The migrations describe the models."""

import subprocess
import sys

from consigne.models.db import scripting
from tests.support.processes import ROOT


def test_makemigrations_finds_nothing_to_add():
    folder = ROOT / "models/migrations"
    before = set(folder.glob("*.py"))
    command = sys.executable, "-m", "tortoise", "-c", "consigne.models.db.opening.TORTOISE", "makemigrations"
    subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, check=True, timeout=60)

    written = {path: path.read_text() for path in set(folder.glob("*.py")) - before}
    for path in written:
        path.unlink()
    assert not written


def test_each_migrations_sql_is_current():
    assert not scripting.outdated(), "Run: python -m consigne.models.db.scripting"
