"""Selections of every field, made from the schema."""

import re

import graphql

from consigne.resolvers.api import schema

SCHEMA = schema._schema
NODE = SCHEMA.get_type("Node")
ID = re.compile(r"\b(task|wait|call|file|delivery|delegation|followup|goal|plan|attempt|output|budget)_[0-9a-f]+")
LIMITS = {"max_query_fields": 10_000, "max_query_objects": 10**6}
"""Settings that let such a selection through."""


def selection(named, above=()):
    """Every field of a type. A Node inside gives only its id, since the walk starts from every Node."""
    if graphql.is_abstract_type(named) and not (above and NODE in (named, *named.interfaces)):
        kinds = SCHEMA.get_possible_types(named)
        return "{ " + " ".join(f"... on {kind.name} {selection(kind, above)}" for kind in kinds) + " }"
    if above and (NODE in (named, *named.interfaces) or named in above):
        return "{ id }"
    return "{ " + " ".join(field_text(named, name, field, above) for name, field in named.fields.items()) + " }"


def field_text(owner, name, field, above):
    returned = graphql.get_named_type(field.type)
    given = {"first": "100", "last": "100", "descendants": "true"}
    arguments = ", ".join(f"{key}: {value}" for key, value in given.items() if key in field.args)
    below = "" if graphql.is_leaf_type(returned) else selection(returned, (*above, owner))
    return f"{owner.name}_{name}: {name}{f'({arguments})' if arguments else ''} {below}"
