"""The adapter for the OpenAI Agents SDK. It needs the extra `openai-agents`."""
