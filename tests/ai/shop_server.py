"""An MCP server over stdio. It writes each call that it gets to the file named by its argument."""

import os
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")


def note(line):
    with Path(sys.argv[1]).open("a") as ledger:
        print(line, file=ledger)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def price(item: str) -> int:
    note(f"price {item}")
    return 42


@server.tool()
def order(item: str, quantity: int = 1) -> str:
    note(f"order {item}")
    if item == "stall":
        note(f"pid {os.getpid()}")
        time.sleep(60)
    if item == "faulty":
        raise RuntimeError("The till jammed.")
    return f"{quantity} {item} ordered"


server.run()
