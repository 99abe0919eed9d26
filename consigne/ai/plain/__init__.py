"""Loops that are written directly on the `openai` or `anthropic` client."""
