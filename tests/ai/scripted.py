"""A model that follows a script."""

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

import consigne.ai
from consigne import App
from consigne.models import Tree, ids

TOKENS = 120


class Script(FunctionModel):
    """Each turn is a text, a call as (name, arguments), a list of calls, or an async function of the messages that
    returns one of those. The turn is chosen by the history, so a lost history shows. `requests` keeps what it was sent.
    """

    def __init__(self, *turns, name="scripted"):
        self.requests = []

        async def respond(messages, info):
            self.offered = info.model_request_parameters
            self.requests.append(list(messages))
            turn = turns[sum(isinstance(message, ModelResponse) for message in messages)]
            turn = await turn(messages) if callable(turn) else turn
            pieces = turn if isinstance(turn, list) else [turn]
            parts = [TextPart(piece) if isinstance(piece, str) else ToolCallPart(*piece) for piece in pieces]
            return ModelResponse(parts, usage=RequestUsage(input_tokens=100, output_tokens=20))

        super().__init__(respond, model_name=name)

    @property
    def prompts(self):
        """The user's messages in the latest request."""
        return [part.content for message in self.requests[-1] for part in message.parts if type(part) is UserPromptPart]

    @property
    def results(self):
        """What tools returned, or how they failed, in the latest request."""
        return results(self.requests[-1])


def results(messages):
    kinds = ("tool-return", "retry-prompt")
    return [part.content for message in messages for part in message.parts if part.part_kind in kinds]


def app_of(agent, **options):
    app = App()
    consigne.ai.register(app, agent, **{"name": "llm", "stream": False, **options})
    return app


async def tool_calls(engine, task):
    return [
        call for call in await engine.calls(task.id) if call.name not in ("model", "list tools", "read instructions")
    ]


async def recorded(engine, task):
    return (await engine.db.get(Tree, ids.tree_of(task.id))).recorded
