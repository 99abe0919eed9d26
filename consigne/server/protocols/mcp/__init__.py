"""The endpoint `/mcp`. It needs the extra `mcp`."""
