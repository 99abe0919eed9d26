"""All rules, the write path, the worker and the agent's context."""
