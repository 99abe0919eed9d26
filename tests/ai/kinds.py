"""The kinds of agent that the behavioural suite runs. Each speaks chat completions to the loopback provider.

A kind is a function `(app, url, tools, **options)` that adds the agent `llm` to the app. `tools` are async functions,
and `options` are those of `consigne.ai.register`. It imports its framework itself.
"""

import consigne.ai

MODEL = "gpt-4o"
API_KEY = "for-the-stand-in"


def pydantic_ai(app, url, tools, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=API_KEY))
    consigne.ai.register(app, Agent(model, tools=tools), name="llm", **options)


KINDS = [pydantic_ai]
AMENDABLE_KINDS = [pydantic_ai]
