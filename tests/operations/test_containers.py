"""The commands of the Dockerfile and of compose.yaml, run without Docker in a folder that stands for `/`."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import venv
from types import SimpleNamespace

import pytest
import yaml

from tests.support.ports import free_port
from tests.support.postgres import binaries
from tests.support.processes import ROOT, TOKEN, Process, Server


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    root = tmp_path_factory.mktemp("image")
    venv.create(root / "usr", symlinks=True)
    (packages,) = root.glob("usr/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    offline = {"NO_DEPS": "1", "NO_INDEX": "1", "NO_BUILD_ISOLATION": "0", "IGNORE_INSTALLED": "1", "COMPILE": "0"}
    image = SimpleNamespace(root=root, env={"PATH": f"{root}/usr/bin:{os.defpath}"})
    admitted = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)

    for verb, rest in re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text(), re.M):
        rest = re.sub(r"/(source|data|app)\b", rf"{root}/\1", rest)
        if verb == "COPY":
            *names, target = rest.split()
            assert set(names) <= set(admitted)
            os.makedirs(target if target.endswith("/") else os.path.dirname(target), exist_ok=True)
            subprocess.run(["cp", "-R", *names, target], cwd=ROOT, check=True)
        elif verb == "RUN":
            pip = {f"PIP_{name}": value for name, value in offline.items()}
            subprocess.run(rest.replace("-o nobody", f"-o {os.getuid()}"), shell=True, env=image.env | pip, check=True)
        elif verb == "ENV":
            image.env |= dict(pair.split("=") for pair in rest.split())
        else:
            setattr(image, verb.lower(), json.loads(rest) if rest.startswith("[") else rest)
    return image


@pytest.fixture
def container(image, serve):
    def start(kind, command, env):
        env = image.env | {"CONSIGNE_HOST": "127.0.0.1", "CONSIGNE_PORT": str(free_port())} | env
        log = serve.folder / f"{len(serve.started)}.log"
        serve.started.append(kind([*image.entrypoint, *command], image.workdir, env, log))
        return serve.started[-1].start(wait=False)

    return start


def is_healthy(image, server):
    check = image.healthcheck.partition("CMD ")[2]
    return subprocess.run(check, shell=True, env=server.env, capture_output=True).returncode == 0


async def test_the_image_serves_on_sqlite_in_its_volume_and_stops_cleanly(image, container):
    server = container(Server, image.cmd, {}).wait_until_ready()
    assert is_healthy(image, server)
    async with server.client() as api:
        task = await api.create("bundle", files=[{"name": "a.txt", "uploadId": await api.upload(b"a")}])
        assert (await api.finished(task))["state"] == "COMPLETED"
    assert server.terminate() == 0
    assert not is_healthy(image, server)
    assert os.path.exists(f"{image.volume}/.consigne/consigne.db")


async def test_the_compose_services_run_your_agents_on_postgresql(image, container, postgres, postgres_url):
    given = {"CONSIGNE_TOKEN": TOKEN, "POSTGRES_PASSWORD": "p@ss/word", "APP": "mine:app"}
    text = re.sub(r"\$\{(\w+):[-?](.*?)\}", lambda m: given.get(m[1], m[2]), (ROOT / "compose.yaml").read_text())
    text = text.replace("postgresql://consigne@database:5432/consigne", postgres_url)
    services = yaml.safe_load(text)["services"]
    (image.root / "app").mkdir()
    shutil.copy(ROOT / "tests/operations/sample/agents.py", image.root / "app/mine.py")

    ready = shlex.split(services["database"]["healthcheck"]["test"])
    subprocess.run([binaries() / ready[0], *ready[1:]], env={"PGPORT": str(postgres.port)}, check=True)
    server, worker = (
        container(kind, shlex.split(services[name]["command"]), services[name]["environment"])
        for kind, name in ((Server, "server"), (Process, "worker"))
    )
    async with server.wait_until_ready().client() as api:
        task = await api.finished(await api.create("sample", "plain"), "lastAttempt { worker }")
    assert task["state"] == "COMPLETED"
    assert task["lastAttempt"]["worker"].endswith(f":{worker.pid}")
    assert is_healthy(image, server)
    assert (worker.terminate(), server.terminate()) == (0, 0)
    assert TOKEN not in server.log
