"""Keeps a conversation in step with its turns. Nothing here stops, amends or answers a task."""

from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.storage.transaction import Transaction
from consigne.models import Conversation, Task, ids
from consigne.models.values import HistoryCut, TurnEnding


def add_turn(tx: Transaction, root: Task) -> None:
    """Places a new root task after every other turn, whatever the clock says."""
    id = _id(root)
    conversation = tx.get(Conversation, id) or tx.add(
        Conversation(id=id, owner=root.owner, name=root.conversation_id, created_at=tx.now)
    )
    conversation.note_change(root, tx.now)
    conversation.turns += 1
    conversation.last_message_at = tx.now
    conversation.place = root.place = ids.place(conversation.version, root.id)


def note_ending(tx: Transaction, turn: Task) -> None:
    conversation = tx.one(Conversation, _id(turn))
    conversation.note_change(turn, tx.now)
    conversation.readers = tuple(place for place in conversation.readers if place != turn.place)
    ending = TurnEnding(conversation.version, turn.state, turn.revision, turn.attempts, turn.failure)
    turn.turn_endings = (*(turn.turn_endings or ()), ending)
    tx.tree(turn.id).finished_turn_of = conversation.id


def note_retry(tx: Transaction, turn: Task) -> None:
    tx.one(Conversation, _id(turn)).note_change(turn, tx.now)
    if turn.history_cut:
        _add_reader(tx, turn)
    tx.tree(turn.id).finished_turn_of = None


def read_history(tx: Transaction, turn: Task) -> HistoryCut:
    """Returns where the turn's history ends. The first reading fixes that, so every replay gets the same turns."""
    if turn.history_cut is None:
        turn.history_cut = HistoryCut(turn.place, _add_reader(tx, turn).version)
    return turn.history_cut


def inherit(tx: Transaction, fork: Task, original: Task) -> None:
    """A fork is a new turn that has the same history as its original."""
    fork.in_chat, fork.history_cut = original.in_chat, original.history_cut
    if fork.history_cut:
        _add_reader(tx, fork)


def _add_reader(tx: Transaction, turn: Task) -> Conversation:
    """Records that the turn has read the history, so that no earlier turn is deleted until it ends."""
    conversation = tx.one(Conversation, _id(turn))
    conversation.readers += (turn.place,)
    return conversation


def check_delete(tx: Transaction, turn: Task) -> None:
    """Refuses to delete a turn that is in the history of an unfinished one, whose replays need it."""
    if later := [place for place in tx.one(Conversation, _id(turn)).readers if place > turn.place]:
        message = "A later task of the conversation has read this one. Wait for that task to finish, or cancel it."
        raise Refusal(ErrorCode.INVALID_STATE, message, blockers=[ids.task_at(place) for place in later])


def remove_turn(tx: Transaction, turn: Task) -> None:
    conversation = tx.one(Conversation, _id(turn))
    conversation.turns -= 1
    conversation.deleted_version = conversation.advance(tx.now)
    if not conversation.turns:
        tx.erase(Conversation, conversation.id)


def _id(turn: Task) -> str:
    assert turn.conversation_id is not None
    return Conversation.id_of(turn.owner, turn.conversation_id)
