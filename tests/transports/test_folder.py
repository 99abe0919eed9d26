import os
from pathlib import Path

from consigne.testing import TestEngine
from consigne.transports.folders import folder
from tests.support.refusals import refused
from tests.transports.agents import AWKWARD_NAMES, BYTES, deliveries, delivery, send


def contents(path):
    return {str(file.relative_to(path)): file.read_bytes() for file in path.rglob("*") if file.is_file()}


async def test_the_outbox_works_with_no_setting_and_appears_when_first_used(app, db_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = Path(db_url.removeprefix("sqlite://")).parent if "sqlite:" in db_url else tmp_path / ".consigne"
    async with TestEngine(app, db_url) as engine:
        assert (await engine.transports(), (home / "outbox").exists()) == (["outbox"], False)
        task = await send(engine, "outbox", content=(large := os.urandom(3_000_000)))
        assert (await delivery(engine, task)).receipt == f"{task.id}/report.bin"
        await refused(engine, send(engine, "outbox", "subfolder"), "TRANSPORT_NOT_AUTHORIZED")
    assert contents(home / "outbox") == {f"{task.id}/report.bin": large}


async def test_no_name_escapes_the_folder_or_overwrites_a_file(app, db_url, tmp_path):
    app.add_transport(folder(root := tmp_path / "a" / "b" / "out"))
    async with TestEngine(app, db_url) as engine:
        first = await send(engine, "folder", content=b"first")
        names = [*AWKWARD_NAMES, f"../{first.id}/report.bin", "report.bin", "report.bin", "a/b", "a_b"]
        second = await send(engine, "folder", names=names)
        receipts = {each.receipt for each in await deliveries(engine, second)}
    assert len(receipts) == len(names)
    assert {os.path.dirname(receipt) for receipt in receipts} == {second.id}
    assert {f"{second.id}/résumé 📎.txt", f"{second.id}/report (2).bin"} < receipts
    assert contents(root) == dict.fromkeys(receipts, BYTES) | {f"{first.id}/report.bin": b"first"}
    assert len(contents(tmp_path)) == len(names) + 1


async def test_a_write_that_fails_shows_no_part_of_the_file_and_can_be_asked_again(app, db_url, tmp_path, monkeypatch):
    def disk_is_full(descriptor):
        visible.extend(tmp_path.rglob("report*"))
        raise OSError(28, "No space left on device")

    visible = []
    async with TestEngine(app, db_url, outbox=tmp_path) as engine:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", disk_is_full)
            task = await send(engine, "outbox")
        failed = await delivery(engine, task)
        assert (failed.state, visible, contents(tmp_path)) == ("FAILED", [], {})
        assert "No space left" in failed.error
        await engine.deliver_file(failed.file_id)
        assert {(await delivery(engine, task)).receipt: BYTES} == contents(tmp_path)
