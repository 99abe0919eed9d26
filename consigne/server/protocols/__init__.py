"""The MCP and A2A endpoints. Each is an adapter on its official SDK, and keeps nothing between requests."""
