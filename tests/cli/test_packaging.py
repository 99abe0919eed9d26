"""Consigne as a user installs it: in an environment that cannot see this checkout."""

import io
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.processes import ROOT

FOLDERS = {"consigne": "", "engine": "engine", "models": "models", "resolvers": "resolvers", "schema": "schema"}


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths if not path.name.startswith(".")}


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """A new environment with Consigne alone installed. It borrows the dependencies of this one."""
    folder = tmp_path_factory.mktemp(request.param)
    source, environment = folder / "source", folder / "environment"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    offline = "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"
    if request.param == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *offline, source, cwd=folder)
        (requirement,) = folder.glob("*.whl")
    else:
        if not shutil.which("git"):
            pytest.skip("git is not installed")
        git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
        for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "--message=Everything"]):
            run(*git, *arguments, cwd=source)
        requirement = f"git+{source.as_uri()}"
    python = environment / "bin/python"
    run(python, "-m", "pip", "install", *offline, "--ignore-installed", "--no-compile", requirement, cwd=folder)
    shutil.rmtree(source)
    return environment


def test_every_module_and_static_file_is_installed(installed):
    (package,) = installed.glob("lib/*/site-packages/consigne")
    assert files_in(package) == {
        Path(inside, path) for name, inside in FOLDERS.items() for path in files_in(ROOT / name)
    }


async def test_it_bundles_from_a_folder_that_has_its_own_models_and_schema(installed, serve, db_url):
    (serve.folder / "models.py").write_text("MINE = True\n")
    (serve.folder / "schema.py").write_text("raise SystemExit('Not the schema that Consigne wants')\n")
    (serve.folder / "agents.py").write_text(
        "import consigne\nfrom consigne.builtin import app\nfrom models import MINE\nprint('From', consigne.__file__)\n"
    )
    server = serve("agents:app", db_url, program=[installed / "bin/consigne"], env={"PYTHONPATH": ""})
    assert f"From {installed}" in server.log

    async with server.client() as api:
        task_id = await api.create("bundle", files=[{"name": "a.bin", "uploadId": await api.upload(b"\0\1\2")}])
        task = await api.finished(task_id, "outcome { files { url } }")
        archive = zipfile.ZipFile(io.BytesIO(await api.download(task["outcome"]["files"][0]["url"])))
        assert archive.read("a.bin") == b"\0\1\2"
        assert (await api.http.get("/")).status_code == 200
