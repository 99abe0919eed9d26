"""Runs MCP's conformance suite against a server of its own, on loopback. It needs Node 22, so CI does not run it.

    python -m tests.server.protocols.conformance npx --yes @modelcontextprotocol/conformance@0.2.0-alpha.12

The suite sends no token, and calls tools and resources with fixed names and arguments. So this app signs everyone in,
and `with_fixtures` rewords those calls for our tools and files. It changes no reply and no header but the length.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from pydantic import BaseModel
from starlette.requests import Request

from consigne import App, Context, Outcome, Viewer
from tests.engine.auth.agents import served

SCENARIOS = """
    server-initialize server-stateless ping caching http-header-validation
    tools-list tools-call-simple-text tools-call-error tools-call-with-progress
    resources-list resources-read-text resources-read-binary sep-2164-resource-not-found
    tasks-lifecycle tasks-capability-negotiation tasks-wire-fields tasks-request-state-removal tasks-mrtr-input
    tasks-request-headers tasks-dispatch-and-envelope
""".split()  # noqa: SIM905
"""The others need sessions, prompts, sampling, subscriptions, kinds of content that we never send, or no sign-in."""
CHECKS_THAT_DO_NOT_APPLY = [
    "caching:sep-2549-prompts-list-caching-hints",  # There are no prompts.
    "server-stateless:sep-2575-server-rejects-undeclared-capability",  # No tool needs a capability.
    "server-stateless:sep-2575-missing-capability-http-400",
    "tasks-lifecycle:sep-2663-tasks-get-status-failed",  # No task ends in an error of the protocol.
]
TESTER = Viewer("admin", "ADMIN")
app = App()


@app.authenticate
async def everyone(headers, cookies):
    return TESTER


class Confirmation(BaseModel):
    confirm: bool = True


@app.agent()
async def test_simple_text(ctx: Context) -> str:
    return "This is a simple text response for testing."


@app.agent()
async def test_tool_with_progress(ctx: Context) -> str:
    for fraction in (0, 0.5, 1):
        await ctx.progress("Working", fraction)
    return "Done"


@app.agent()
async def greet(ctx: Context) -> str:
    return f"Hello, {ctx.input.get('name')}!"


@app.agent()
async def slow_compute(ctx: Context) -> str:
    await asyncio.sleep(ctx.input.get("seconds", 0))
    return "Computed"


@app.agent()
async def confirm_delete(ctx: Context) -> str:
    return str(await ctx.ask("Delete it?", answer_type=Confirmation))


@app.agent()
async def multi_input(ctx: Context) -> str:
    return str(await asyncio.gather(*(ctx.ask(text, answer_type=Confirmation) for text in ("First?", "Second?"))))


@app.agent()
async def test_streaming_elicitation(ctx: Context) -> str:
    await ctx.progress("About to ask")
    return await ctx.ask("Which one?")


@app.agent()
async def test_logging_tool(ctx: Context) -> str:
    ctx.log.info("This stays in the server's log.")
    return "Logged"


@app.agent()
async def test_error_handling(ctx: Context) -> str:
    raise ValueError("This tool intentionally returns an error for testing")


@app.agent()
async def failing_job(ctx: Context) -> str:
    raise ValueError("The job failed.")


@app.agent()
async def make_files(ctx: Context) -> Outcome:
    files = [await ctx.write_file("text.txt", "Some text."), await ctx.write_file("image.png", b"\x89PNG\xff")]
    return Outcome.deliverable("Files", files=files)


def reword(request, uris):
    params = request.get("params") or {}
    if request.get("method") == "tools/call" and params.get("name") in app.registry.agents:
        params["arguments"] = {"request": "Go", "input": params.get("arguments") or {}}
        if params["name"] == "greet":  # The suite wants one tool that gives no handle, as for a plain client.
            params.get("_meta", {}).get("io.modelcontextprotocol/clientCapabilities", {}).pop("extensions", None)
    if request.get("method") == "resources/read":
        params["uri"] = uris.get(params.get("uri"), params.get("uri"))
    return request


def with_fixtures(server, uris):
    async def asgi(scope, receive, send):
        body = await Request(scope, receive).body()
        headers = [pair for pair in scope["headers"] if pair[0] != b"content-length"]
        if body.startswith(b"{"):
            body = json.dumps(reword(json.loads(body), uris)).encode()
            headers = [(name, uris.get(value.decode("latin-1"), "").encode() or value) for name, value in headers]
        unread = [{"type": "http.request", "body": body}]

        async def receive_reworded():
            return unread.pop() if unread else await receive()

        await server({**scope, "headers": headers}, receive_reworded, send)

    return asgi


async def main(command):
    failed, uris = [], {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "expected.json").write_text(json.dumps({"server": CHECKS_THAT_DO_NOT_APPLY}))
        server = app.asgi(f"{folder}/consigne.db")
        async with served(with_fixtures(server, uris), server.lifespan()) as url:
            text, image = (await server.service.engine.run("make_files", "Go")).outcome.file_ids
            uris |= {
                "test://static-text": f"consigne://files/{text}",
                "test://static-binary": f"consigne://files/{image}",
            }
            for scenario in SCENARIOS:
                arguments = ["server", "--url", f"{url}/mcp", "--scenario", scenario]
                arguments += ["--expected-failures", "expected.json"]
                if await (await asyncio.create_subprocess_exec(*command, *arguments, cwd=folder)).wait():
                    failed.append(scenario)
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
