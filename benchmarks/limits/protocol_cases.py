"""The limits of the endpoints for MCP and A2A."""

import base64
import json
from uuid import uuid4

from benchmarks.limits.agents import MIB
from benchmarks.limits.cases import case, nested, padded
from benchmarks.limits.user import PastLimit


def _request(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


async def _result(user, path, body, **headers):
    """The result of one JSON-RPC request, which may come as an event stream."""
    headers |= {
        "authorization": f"Bearer {user.api.server.token}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
    }
    response = await user.http.post(path, content=body, headers=headers)
    if not response.is_success:
        raise PastLimit(response.text)
    streamed = response.headers["content-type"].startswith("text/event-stream")
    reply = json.loads(response.text.rpartition("\ndata: ")[2] if streamed else response.text)
    if "error" in reply:
        raise PastLimit(reply["error"]["message"])
    if reply["result"].get("isError"):
        raise PastLimit(reply["result"]["content"][0]["text"])
    return reply["result"]


def _mcp(user, body):
    return _result(user, "/mcp", body, **{"mcp-protocol-version": "2025-11-25"})


@case(8 * MIB, "CONSIGNE_MAX_BODY_BYTES")
async def mcp_body_bytes(user, size):
    await _mcp(user, padded(_request("tools/call", name="echo", arguments={"request": "PADDING"}), size))


@case(100, "CONSIGNE_MAX_JSON_DEPTH")
async def mcp_json_depth(user, depth):
    """The request, its parameters and the tool's arguments are the first three levels."""
    arguments = {"request": "Go", "input": nested(depth - 3)}
    await _mcp(user, json.dumps(_request("tools/call", name="typed", arguments=arguments)))


@case(16 * MIB, "CONSIGNE_MAX_VALUE_BYTES")
async def mcp_resource_bytes(user, size):
    query = "query($id: ID!) { task(id: $id) { workingSet { nodes { id } } } }"
    (file,) = (await user.ask(query, id=await user.run("writer", size)))["workingSet"]["nodes"]
    result = await _mcp(user, json.dumps(_request("resources/read", uri=f"consigne://files/{file['id']}")))
    assert len(base64.b64decode(result["contents"][0]["blob"])) == size


@case(64, "shortened")
async def mcp_tool_name_characters(user, length):
    tools = {
        tool.get("title"): tool["name"] for tool in (await _mcp(user, json.dumps(_request("tools/list"))))["tools"]
    }
    name = tools["n" * length]
    await _mcp(user, json.dumps(_request("tools/call", name=name, arguments={"request": "Go"})))
    if len(name) < length:
        raise PastLimit("The name was shortened, and the tool works.")


def _message(*parts, **fields):
    message = {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": parts, **fields}
    return _request("SendMessage", message=message)


async def _a2a(user, body, agent="echo"):
    task = (await _result(user, f"/a2a/{agent}", body, **{"a2a-version": "1.0"}))["task"]
    assert task["status"]["state"] == "TASK_STATE_COMPLETED", task["status"]


@case(8 * MIB, "CONSIGNE_MAX_BODY_BYTES")
async def a2a_body_bytes(user, size):
    """Nearly all of it is one input file."""
    file = {"raw": base64.b64encode(bytes((size - 1000) // 4 * 3)).decode(), "filename": "zeros"}
    await _a2a(user, padded(_message({"text": "PADDING"}, file), size))


@case(100, "CONSIGNE_MAX_JSON_DEPTH")
async def a2a_json_depth(user, depth):
    """The request, its parameters, the message, its parts and this part are the first five levels."""
    await _a2a(user, json.dumps(_message({"data": nested(depth - 5)})), "typed")


@case(500, "500")
async def a2a_context_id_characters(user, length):
    await _a2a(user, json.dumps(_message({"text": "Go"}, contextId="é" * length)))
