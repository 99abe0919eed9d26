"""The schema, the embedded engine and both forms of the client offer the same mutations."""

import inspect
import re
import subprocess
import sys

import pytest
from graphql import get_named_type, is_input_object_type
from pydantic.alias_generators import to_snake

from consigne import BlockingClient, Client, Engine
from consigne.client import BlockingTaskHandle, TaskHandle, events
from consigne.client.inputs import GoalChanges, NewGoalOptions, TaskFilter, TaskOptions
from consigne.resolvers.api import schema

SCHEMA = schema._schema
MUTATIONS = SCHEMA.mutation_type.fields
IRREGULAR = {"taskConfirmStop": "confirm_stop", "tasksApply": "apply_to_tasks"}
OPTIONS = {"taskCreate": TaskOptions, "goalCreate": NewGoalOptions, "goalUpdate": GoalChanges}
SPELLED_OTHERWISE = {"conversation": "conversation_id", "task": "agent", "taskId": "id", "fileId": "id"}
SUPPLIED_BY_THE_CLIENT = {"tasksApply": {"limit", "after", "idempotency_key"}}
"""It sends one request for each page of tasks, each with a key of its own."""


def method_name(mutation):
    """`followUpAccept` is `accept_follow_up`."""
    noun, _, verb = to_snake(mutation).rpartition("_")
    return IRREGULAR.get(mutation, f"{verb}_{noun}")


def arguments_of(mutation):
    for name, argument in MUTATIONS[mutation].args.items():
        kind = get_named_type(argument.type)
        yield from kind.fields if name == "input" and is_input_object_type(kind) else [name]


def public_methods(kind):
    return {name for name, _ in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")}


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_the_engine_and_the_client_have_the_mutation_with_all_its_arguments(mutation):
    assert method_name(mutation) in public_methods(Engine)
    method = Client.submit if mutation == "taskCreate" else getattr(Client, method_name(mutation))
    assert re.search(rf"\b{mutation}\(", inspect.getsource(method))
    taken = {*inspect.signature(method).parameters, *getattr(OPTIONS.get(mutation), "__annotations__", ())}
    taken |= SUPPLIED_BY_THE_CLIENT.get(mutation, set())
    missing = [name for name in arguments_of(mutation) if not taken & {to_snake(name), SPELLED_OTHERWISE.get(name)}]
    assert missing == []


def test_every_mutation_but_minting_takes_an_idempotency_key():
    unkeyed = [name for name in MUTATIONS if not {"idempotencyKey", "task"} & set(arguments_of(name))]
    assert unkeyed == ["tokenCreate"]


def test_the_client_knows_every_filter_and_event():
    assert set(TaskFilter.__annotations__) == set(map(to_snake, SCHEMA.type_map["TaskFilter"].fields))
    kinds = SCHEMA.get_possible_types(SCHEMA.type_map["TaskEvent"])
    assert set(events.TaskEvent.implementations) == {kind.name for kind in kinds}


@pytest.mark.parametrize(("blocking", "original"), [(BlockingClient, Client), (BlockingTaskHandle, TaskHandle)])
def test_the_blocking_form_has_every_method(blocking, original):
    assert public_methods(blocking) == public_methods(original)


def test_importing_the_client_loads_neither_the_server_nor_the_database_layer():
    program = "import sys; from consigne import BlockingClient, Client, Refusal; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"starlette", "strawberry", "graphql", "tortoise", "asyncpg", "uvicorn"} & set(loaded)
