"""`bundle`, and the `inspector` that it delegates to.

An agent is replayed from the top after a crash, a wait or an amendment. So it awaits only `ctx`, and everything else
in it follows from what `ctx` returned.
"""

import hashlib
from collections.abc import Sequence

from pydantic import BaseModel

from consigne import App, Context, Effect, File, FollowUp, Outcome, Rejected
from consigne.builtin import archive, exclusions

app = App()

INSPECT, DUPLICATES, WRITE = "Inspect each file", "Settle duplicates", "Write the zip"
KEEP_ONE, KEEP_ALL = "Keep one of each", "Keep them all"
_LISTED = 10


class Inspection(BaseModel):
    name: str
    size: int
    media_type: str
    sha256: str


@app.tool(effect=Effect.READ, source=None)
async def inspect_file(file: File) -> Inspection:
    """Reads a file to its end, and checks it against the checksum taken when it was stored."""
    digest, size = hashlib.sha256(), 0
    async for chunk in file.stream():
        digest.update(chunk)
        size += len(chunk)
    if digest.hexdigest() != file.sha256:
        raise Rejected(f"{file.name} no longer matches its checksum.")
    return Inspection(name=file.name, size=size, media_type=file.media_type, sha256=digest.hexdigest())


@app.agent()
async def inspector(ctx: Context) -> Outcome:
    """Reports the size, type and checksum of the files that it is given."""
    if not ctx.inputs:
        return Outcome.impossibility("There is no file to inspect. Attach at least one.")
    inspections = [await ctx.call(inspect_file, file) for file in ctx.inputs]
    summary = "\n".join(f"{each.name}: {_count(each.size, 'byte')}, {each.media_type}" for each in inspections)
    return Outcome.synthesis(summary, data=[each.model_dump() for each in inspections])


@app.agent(amendable=True)
async def bundle(ctx: Context) -> Outcome:
    """Packs the files that it is given into a zip with a manifest, and asks what to do about duplicates.

    Amend it with more files to add them, or with a line such as "Leave out *.log".
    """
    files = ctx.inputs
    if not files:
        return Outcome.impossibility("There is nothing to bundle. Start again with at least one file attached.")
    own_steps, given = [INSPECT, DUPLICATES, WRITE], await ctx.plan()
    await ctx.set_plan(
        [*(step.title for step in (given.steps if given else ()) if step.title not in own_steps), *own_steps]
    )

    await ctx.mark_step(INSPECT, "ACTIVE")
    inspections = await _inspect(ctx, files)
    await ctx.mark_step(INSPECT, "DONE")

    await ctx.mark_step(DUPLICATES, "ACTIVE")
    instructions = [ctx.request, *(amendment.text for amendment in ctx.amendments)]
    left_out, unmatched = _excluded(files, instructions)
    left_out |= await _unwanted_copies(ctx, {n: each for n, each in enumerate(inspections) if n not in left_out})
    await ctx.mark_step(DUPLICATES, "DONE")

    kept = [n for n in range(len(files)) if n not in left_out]
    if not kept:
        await ctx.mark_step(WRITE, "SKIPPED")
        return Outcome.impossibility("There is nothing to bundle: every file was to be left out.")

    await ctx.mark_step(WRITE, "ACTIVE")
    await ctx.progress(f"Packing {_count(len(kept), 'file')}", fraction=0.8)
    entries = dict(zip(archive.entry_names(files[n].name for n in kept), kept, strict=True))
    manifest = {
        "request": ctx.request,
        "amendments": instructions[1:],
        "files": [{"path": path, **inspections[n].model_dump()} for path, n in entries.items()],
        "left_out": [{**inspections[n].model_dump(), "reason": reason} for n, reason in sorted(left_out.items())],
    }
    content = archive.zipped(manifest, {path: files[n] for path, n in entries.items()})
    zip_file = await ctx.write_file("bundle.zip", content, derived_from=[files[n] for n in kept])
    await ctx.mark_step(WRITE, "DONE")
    await ctx.progress(f"Wrote {zip_file.name}", fraction=1)

    summary = f"Bundled {_count(len(kept), 'file')}" + (f" and left out {len(left_out)}." if left_out else ".")
    return Outcome.deliverable(
        summary + "".join(f' No file matches "{pattern}".' for pattern in unmatched),
        files=[zip_file],
        follow_ups=[FollowUp(f"Check {zip_file.name} against its checksum", agent="inspector")],
    )


async def _inspect(ctx: Context, files: Sequence[File]) -> list[Inspection]:
    await ctx.progress(f"Inspecting {_count(len(files), 'file')}", fraction=0)
    # All the children start before the first is awaited, so they run side by side.
    children = [
        await ctx.delegate(
            "inspector", f"Inspect {file.name}", contribution=f"Size, type and checksum of {file.name}", files=[file]
        )
        for file in files
    ]
    inspections = []
    for done, child in enumerate(children, 1):
        outcome = await child.outcome()
        inspections.append(Inspection.model_validate(outcome.data[0]))
        await ctx.progress(outcome.summary, fraction=0.7 * done / len(files))
    return inspections


def _excluded(files: Sequence[File], instructions: list[str]) -> tuple[dict[int, str], list[str]]:
    """The positions of the files to leave out, each with the reason; and the patterns that match no file."""
    names = {file.name for file in files}
    matches = {pattern: exclusions.matching(pattern, names) for pattern in exclusions.patterns_in(instructions)}
    reasons = {name: f"Leave out {pattern}" for pattern, matched in matches.items() for name in matched}
    left_out = {n: reasons[file.name] for n, file in enumerate(files) if file.name in reasons}
    return left_out, [pattern for pattern, matched in matches.items() if not matched]


async def _unwanted_copies(ctx: Context, inspections: dict[int, Inspection]) -> dict[int, str]:
    """The positions of the copies that the person does not want, each with the reason. Asks only if there are any."""
    originals: dict[str, Inspection] = {}
    copies: dict[int, str] = {}
    for n, each in inspections.items():
        if each.sha256 in originals:
            copies[n] = f"{each.name} is a duplicate of {originals[each.sha256].name}"
        originals.setdefault(each.sha256, each)
    if not copies:
        return {}
    listed = "; ".join(list(copies.values())[:_LISTED])
    more = f"; and {len(copies) - _LISTED} more" if len(copies) > _LISTED else ""
    choice = await ctx.ask(f"{listed}{more}. Which should the zip hold?", choices=[KEEP_ONE, KEEP_ALL])
    return copies if choice == KEEP_ONE else {}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
