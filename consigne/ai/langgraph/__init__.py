"""The adapter for LangGraph and LangChain's `create_agent`. It needs the extra `langgraph`."""

from importlib.util import find_spec

if not (find_spec("langgraph") and find_spec("langchain")):
    raise ImportError(
        "LangGraph agents need the extra `langgraph`. In the folder of Consigne's source, run: "
        'pip install ".[langgraph]"'
    )
