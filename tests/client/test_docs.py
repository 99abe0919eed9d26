"""The examples of docs/python-client.md, on the built-in agents."""

import asyncio
import zipfile

from consigne import Client
from consigne.builtin import app
from tests.client.conftest import serving
from tests.support.pages import names_of
from tests.support.processes import TOKEN


async def test_the_guides_examples_work(tmp_path, capsys):
    guide, paths = names_of("python-client.md"), [tmp_path / "notes.txt", tmp_path / "copy.txt"]
    for path in paths:
        path.write_text("same")

    async with serving(str(tmp_path / "db"), app) as url, Client(url, TOKEN) as client:
        assert "notes.txt" in await guide["inspect"](url, TOKEN, paths[0])
        archive = await guide["pack"](client, paths, tmp_path)
        await (await client.submit("bundle", "Left waiting", files=paths)).next_wait()
        assert await asyncio.to_thread(guide["unfinished"], url, TOKEN) == ["Left waiting"]
        async with Client(url, await guide["token_for"](client, "ada")) as ada:
            assert (await ada.viewer()).role == "REQUESTER"

    assert zipfile.ZipFile(archive).namelist() == ["manifest.json", "notes.txt"]
    assert "Wrote bundle.zip" in capsys.readouterr().out
