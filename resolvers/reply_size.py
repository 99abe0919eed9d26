"""The limit on the size of a reply."""

from graphql import GraphQLError

from consigne.engine.errors import too_large


class ReplyTooLarge(GraphQLError):
    """Fails the whole operation, whereas other errors only make their field null."""

    def __init__(self, limit: int) -> None:
        what = "Ask for smaller pages or fewer large fields: the reply's size in bytes is over"
        refusal = too_large(what, "max_reply_bytes", limit)
        super().__init__(refusal.message, extensions={"code": refusal.code.value})
