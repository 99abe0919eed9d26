"""The built-in `bundle`, through GraphQL."""

import hashlib
import io
import json
import random
import zipfile

import pytest

from consigne.builtin.archive import entry_names
from consigne.builtin.exclusions import matching, patterns_in

OUTCOME = "outcome { kind summary files { name url sha256 mediaType } followUps { id } }"
QUESTION = "... on QuestionWait { question choices }"
TWINS = [{"name": "a.txt", "text": "same"}, {"name": "b.txt", "text": "same"}, {"name": "run.log", "text": "log"}]


async def unzipped(api, task_id):
    task = await api.finished(task_id, OUTCOME)
    assert task["state"] == "COMPLETED", task
    with zipfile.ZipFile(io.BytesIO(await api.download(task["outcome"]["files"][0]["url"]))) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    return task["outcome"], json.loads(entries.pop("manifest.json")), entries


async def test_the_zip_holds_the_files_intact_and_is_the_same_every_time(api):
    contents = {"photo.png": random.Random(1).randbytes(2_500_000), "été.txt": b"a\r\nb\0", "empty": b""}
    files = [{"name": name, "uploadId": await api.upload(content)} for name, content in contents.items()]
    task_id = await api.create("bundle", "Pack these", files=files)

    outcome, manifest, entries = await unzipped(api, task_id)

    assert entries == contents
    assert [(file["path"], file["size"], file["sha256"]) for file in manifest["files"]] == [
        (name, len(content), hashlib.sha256(content).hexdigest()) for name, content in contents.items()
    ]
    assert manifest["files"][0]["media_type"] == "image/png"
    task = await api.task(task_id, "plan { steps { state } } delegations { totalCount } progress { fraction }")
    assert task["plan"]["steps"] == [{"state": "DONE"}] * 3
    assert task["delegations"]["totalCount"] == 3
    assert task["progress"][-1]["fraction"] == 1

    again, _, _ = await unzipped(api, await api.create("bundle", "Pack these", files=files))
    assert again["files"][0]["sha256"] == outcome["files"][0]["sha256"]


@pytest.mark.parametrize(
    ("choice", "kept"), [("Keep one of each", {"a.txt", "run.log"}), ("Keep them all", {"a.txt", "b.txt", "run.log"})]
)
async def test_duplicates_are_settled_by_a_question(api, choice, kept):
    task_id = await api.create("bundle", files=TWINS)
    wait = await api.wait(task_id, "QUESTION", QUESTION)
    assert "b.txt is a duplicate of a.txt" in wait["question"]

    await api.answer(wait["id"], choice)

    _, manifest, entries = await unzipped(api, task_id)
    assert set(entries) == kept
    assert {file["name"] for file in manifest["left_out"]} == {"a.txt", "b.txt", "run.log"} - kept


async def test_an_amendment_adds_files_and_leaves_others_out(api):
    task_id = await api.create("bundle", files=TWINS)
    wait = await api.wait(task_id, "QUESTION")
    amend = "mutation($id: ID!, $input: TaskAmendInput!) { taskAmend(id: $id, input: $input) { userErrors { code } } }"
    text = "Leave out *.log\r\nLeave out nothing.txt"
    added = [{"name": "late.txt", "text": "late"}]

    await api.mutate(amend, id=task_id, input={"expectedRevision": 1, "text": text, "files": added})
    await api.answer(wait["id"], "Keep them all")

    outcome, manifest, entries = await unzipped(api, task_id)
    assert set(entries) == {"a.txt", "b.txt", "late.txt"}
    assert manifest["amendments"] == [text]
    assert outcome["summary"] == 'Bundled 3 files and left out 1. No file matches "nothing.txt".'
    assert (await api.task(task_id, "delegations { totalCount }"))["delegations"]["totalCount"] == 4


async def test_the_follow_up_inspects_the_zip(api):
    outcome, _, _ = await unzipped(api, await api.create("bundle", files=TWINS[:1]))
    accept = "mutation($id: ID!) { followUpAccept(id: $id) { task { id } userErrors { code } } }"

    follow_up = (await api.mutate(accept, id=outcome["followUps"][0]["id"]))["task"]

    (inspection,) = (await api.finished(follow_up["id"], "outcome { data }"))["outcome"]["data"]
    assert (inspection["name"], inspection["sha256"]) == ("bundle.zip", outcome["files"][0]["sha256"])


@pytest.mark.parametrize("files", [[], TWINS])
async def test_nothing_to_pack_is_an_impossibility(api, files):
    task = await api.finished(await api.create("bundle", "Leave out *", files=files), OUTCOME)
    assert task["outcome"]["kind"] == "IMPOSSIBILITY"


async def test_files_of_one_name_are_all_kept(api):
    files = [{"name": name, "text": str(n)} for n, name in enumerate(["a.txt", "a.txt", "A.TXT", "manifest.json"])]
    _, _, entries = await unzipped(api, await api.create("bundle", "Half a pair: \udcff", files=files))
    assert entries == {"a.txt": b"0", "a (2).txt": b"1", "A (3).TXT": b"2", "manifest (2).json": b"3"}


def test_no_name_unpacks_outside_the_folder_or_over_another(tmp_path):
    names = ["../../x", "/etc/x", "..\\x", "C:x", "..", ".", "", " ", "a\nb", "a\0b", "NUL.txt", "é" * 300, "\ud800"]
    names += ["é", "e\u0301", "a." + "b" * 300]

    for entry in entry_names(names):
        assert (tmp_path / entry).resolve().parent == tmp_path
        assert entry.isprintable() and not set(entry) & set("\\:") and not entry.startswith("NUL")
        (tmp_path / entry).touch(exist_ok=False)

    assert len(list(tmp_path.iterdir())) == len(names)


@pytest.mark.parametrize("line", ["Leave out b[1].txt", " please LEAVE  OUT “B[1].txt”. ", "exclude: b*]*"])
def test_an_exclusion_is_understood_as_people_type_it(line):
    (pattern,) = patterns_in([f"Do not leave out a.txt\r\n{line}\r\nThanks"])
    assert matching(pattern, {"a.txt", "b[1].txt", "b1.txt"}) == {"b[1].txt"}
