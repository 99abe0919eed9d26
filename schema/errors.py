"""Errors in a request, as opposed to a mutation's refusals, which are data."""

from graphql import GraphQLError

from consigne.engine.errors import ErrorCode, Refusal


def request_error(message: str, code: ErrorCode = ErrorCode.INVALID_INPUT) -> GraphQLError:
    return GraphQLError(message, extensions={"code": code.value})


def as_request_error(refusal: Refusal) -> GraphQLError:
    return request_error(refusal.message, refusal.code)
