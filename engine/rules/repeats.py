"""Whether a new call repeats an earlier effect. If the engine cannot tell, it neither runs the call nor skips it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from consigne.engine import encoding
from consigne.engine.input.proposals import Obstacle, Obstructed, Proposal
from consigne.engine.json_equality import same_json
from consigne.engine.rules import relations, unknown_calls
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Task, Tree, ids
from consigne.models.values import CallState, Effect, EntryKind

_RETRY_WINDOW = 3600 * 1_000_000
"""Microseconds. An identical call in the same task is a retry if it is made within this long of the failure."""


def earlier_action(tx: Transaction, task: Task, proposal: Proposal) -> Entry | None:
    """The earlier call that is the same action as the proposed one, or None if the action is new.

    The one returned has SUCCEEDED, or is an UNKNOWN IDEMPOTENT call that is safe to repeat under its key.
    Raises `Obstructed` if something has to be found out, or somebody asked, first.
    """
    earlier = _earlier_action(tx, task, proposal)
    if earlier is None and (proposal.related_ids or proposal.binding_ids or proposal.same_as_id):
        _ask_about_deleted_calls(tx, task, proposal)
    return earlier


def _ask_about_deleted_calls(tx: Transaction, task: Task, proposal: Proposal) -> None:
    """Raises `Obstructed` if a call that held this one back has been deleted with its tree.

    Nothing is left to compare the two by, so only a person can let the proposed call run.
    """
    named = {*proposal.related_ids, *proposal.binding_ids, proposal.same_as_id}.difference(proposal.dismissed_ids)
    elsewhere = {id for id in named if id and ids.tree_of(id) != ids.tree_of(task.id)}
    if deleted := elsewhere.difference(earlier.id for earlier in tx.all(Entry, elsewhere)):
        raise Obstructed(Obstacle.REPEAT, [Entry(id=id) for id in sorted(deleted)])  # The question needs only ids.


def _earlier_action(tx: Transaction, task: Task, proposal: Proposal) -> Entry | None:
    chosen = tx.get(Entry, proposal.same_as_id) if proposal.same_as_id else None
    chosen = chosen if chosen and _may_have_happened(chosen) else None
    if not (precedents := [chosen] if chosen else _precedents(tx, task, proposal)):
        return None
    same = [earlier for earlier in precedents if earlier is chosen or _is_same_action(earlier, proposal)]
    in_doubt = [earlier for earlier in precedents if earlier.state is not CallState.SUCCEEDED]
    if in_doubt and all(earlier in same and _can_share_key(earlier, proposal.entry) for earlier in in_doubt):
        return in_doubt[-1]
    if in_doubt:
        first = in_doubt[0]
        question_follows = first not in same and _obstacle_if_happened(first, proposal) is Obstacle.REPEAT
        raise Obstructed(Obstacle.IN_DOUBT, in_doubt, question_follows=question_follows)
    if same:
        if same[0].verification and same[0].id not in proposal.checked_ids:
            raise Obstructed(Obstacle.IN_DOUBT, same[:1])  # The run checks the verdict against the tool's type.
        return same[0]
    for obstacle in (Obstacle.TELL_MODEL, Obstacle.REPEAT):
        if unclear := [earlier for earlier in precedents if _obstacle_if_happened(earlier, proposal) is obstacle]:
            raise Obstructed(obstacle, unclear)
    return None


def _precedents(tx: Transaction, task: Task, proposal: Proposal) -> list[Entry]:
    """The earlier calls of the same tool that this one might repeat, oldest first."""
    call, tree = proposal.entry, tx.tree(task.id)
    unseen = [*tx.find(Entry, "doubted_in", tree.id), *tx.all(Entry, proposal.related_ids)]
    in_tree = _similar_calls_in(tx, [tree.id], proposal) if tree.gave_up_at is not None else []
    in_family = _similar_calls_in(tx, tree.family_ids, proposal) if tree.family_ids else []
    if not (unseen or in_tree or in_family or proposal.binding_ids):
        return []

    def relevant(entries: list[Entry]) -> Iterator[tuple[Entry, Task]]:
        """Those that may have happened and are of this tool, each with the task that made it."""
        found = [
            earlier
            for earlier in entries
            if earlier.name in (call.name, *proposal.former_names)
            and earlier.kind is not EntryKind.SEND
            and earlier.id not in proposal.dismissed_ids
            and _may_have_happened(earlier)
        ]
        return zip(found, tx.all(Task, [earlier.task_id for earlier in found]), strict=True)

    precedents = [earlier for earlier, _ in relevant(tx.all(Entry, proposal.binding_ids))]
    precedents += [
        earlier
        for earlier, maker in relevant(unseen)
        if earlier.doubted_in and maker.owner == task.owner and _holds_back(tx, earlier, maker, task, proposal)
    ]
    # A parent that gave up on a child knows nothing of its effects, seen or not, and may have the same work done again.
    precedents += [
        earlier
        for earlier, maker in relevant(in_tree)
        if _looks_the_same(earlier, proposal)
        and (relations.is_lost_to(tx, maker, task) or relations.is_lost_to(tx, task, maker))
    ]
    # A fork has copies of what its original had done. This finds what either of them, or another fork, has done since.
    related = [earlier for earlier, _ in relevant(in_family)]
    identical = [
        earlier
        for earlier in related
        if _has_same_fingerprint(earlier, proposal) and earlier.slot.occurrence == call.slot.occurrence
    ]
    precedents += identical or _worded_differently(tx, task, related, proposal)
    return sorted({earlier.id: earlier for earlier in precedents}.values(), key=lambda earlier: earlier.id)


def _similar_calls_in(tx: Transaction, tree_ids: Iterable[str], proposal: Proposal) -> list[Entry]:
    """The calls of those trees that have an `action` which the proposed call could have, under any name of its tool."""
    call = proposal.entry
    keys = {call.slot.fingerprint, *proposal.fingerprints, *map(_tool_key, (call.name, *proposal.former_names))}
    return tx.find(Entry, "action", *(f"{tree_id}:{key}" for tree_id in tree_ids for key in keys))


def action_of(call: Entry, tree: Tree) -> str:
    """The key by which other tasks find the call.

    The calls of one tree share it if they have the same tool, and the same key or arguments. Once the tree is linked
    to another by a fork, the same tool is enough, since each of the two may word the same action in its own way.
    """
    return f"{tree.id}:{_tool_key(call.name) if tree.family_ids else call.slot.fingerprint}"


def _tool_key(name: str) -> str:
    return f"tool:{ids.digest(name)}"


def _worded_differently(tx: Transaction, task: Task, in_family: list[Entry], proposal: Proposal) -> list[Entry]:
    """The calls in the task's family of forks that have other arguments, and of which its journal has no copy."""
    forked_at: dict[str, int] = {}
    fork = tx.get(Task, task.root_id)
    while fork and fork.forked_from_id:
        forked_at[ids.tree_of(fork.forked_from_id)] = fork.created_at
        fork = tx.get(Task, ids.root_of(fork.forked_from_id))
    return [
        earlier
        for earlier in in_family
        if earlier.kind is EntryKind.CALL
        and earlier.started_at >= forked_at.get(ids.tree_of(earlier.id), 0)  # Older calls were copied at the fork.
        and not _has_same_fingerprint(earlier, proposal)
    ]


def _may_have_happened(earlier: Entry) -> bool:
    rejected_so_far = earlier.state is CallState.STARTED and earlier.ended_at is not None
    return earlier.state is not CallState.REJECTED and not rejected_so_far


def _holds_back(tx: Transaction, earlier: Entry, maker: Task, task: Task, proposal: Proposal) -> bool:
    """Whether the unseen effect `earlier`, which `maker` made, holds back the call that `task` proposes."""
    if maker is not task:
        return _looks_the_same(earlier, proposal) or maker.finished or relations.is_lost_to(tx, maker, task)
    if _is_left_by_its_branch(earlier):
        return True
    # A parallel branch is about to get this one's result, so the new call is not a retry of it.
    return earlier.state is CallState.UNKNOWN and not unknown_calls.is_being_tried_again(earlier)


def _is_left_by_its_branch(earlier: Entry) -> bool:
    """Whether the branch that made the call has gone on after its error, was cancelled, or no longer exists."""
    return earlier.turn is not None or earlier.set_aside or unknown_calls.history_of(earlier).branch_cancelled


def _has_same_fingerprint(earlier: Entry, proposal: Proposal) -> bool:
    return earlier.slot.fingerprint in (proposal.entry.slot.fingerprint, *proposal.fingerprints)


def _has_same_key(earlier: Entry, proposal: Proposal) -> bool:
    return proposal.entry.slot.is_keyed and _has_same_fingerprint(earlier, proposal)


def _looks_the_same(earlier: Entry, proposal: Proposal) -> bool:
    call = proposal.entry
    if _has_same_key(earlier, proposal):
        return True
    # A reviewer may have changed the earlier call's arguments, but an agent that starts again proposes the old ones.
    proposed = [each.proposed_arguments or each.arguments for each in (earlier, call)]
    return not differences(earlier, call) or not differences_between(*proposed)


def _is_same_action(earlier: Entry, proposal: Proposal) -> bool:
    """Whether the proposed call can take the result of `earlier` without anybody being asked.

    If both calls have keys, the keys decide. Otherwise it has to be a retry: in the same task, with the same arguments,
    and within `_RETRY_WINDOW`. It never takes a result that a parallel branch of its task still awaits.
    """
    call = proposal.entry
    same_task = earlier.task_id == call.task_id
    if same_task and not _is_left_by_its_branch(earlier):
        return False
    if call.slot.is_keyed and earlier.slot.is_keyed:
        # A key from `options(key=)` names an action only within its task, so elsewhere the arguments must agree too.
        key_decides = same_task or proposal.key_is_the_tools or not differences(earlier, call)
        return key_decides and _has_same_key(earlier, proposal)
    soon_after = proposal.made_at - unknown_calls.history_of(earlier).since <= _RETRY_WINDOW
    return same_task and soon_after and not differences(earlier, call)


def _can_share_key(earlier: Entry, call: Entry) -> bool:
    return earlier.state is CallState.UNKNOWN and earlier.effect is call.effect is Effect.IDEMPOTENT


def _obstacle_if_happened(earlier: Entry, proposal: Proposal) -> Obstacle | None:
    """What keeps the proposed call from running, if `earlier` happened and is not known to be the same action."""
    call = proposal.entry
    if earlier.task_id == call.task_id and not _is_left_by_its_branch(earlier):
        return None
    if call.slot.is_keyed and earlier.slot.is_keyed and not _has_same_key(earlier, proposal):
        return None
    if not differences(earlier, call):
        return Obstacle.REPEAT
    if is_declared_new(earlier, call.arguments):
        return None
    return Obstacle.TELL_MODEL if proposal.chosen_by_model else Obstacle.REPEAT


def is_declared_new(earlier: Entry, arguments: str | None) -> bool:
    """Whether a person has already said that a call which differs from `earlier` in this way is another action.

    A yes to a call for another invoice covers the calls for all other invoices. It does not cover a call for the same
    invoice with another time stamp, which is closer to the earlier one than anything that the person has seen.
    """
    different = _changed_names(earlier, arguments)
    return any(different.issuperset(names) for names in unknown_calls.history_of(earlier).new_if_different)


def declare_new(tx: Transaction, earlier: Entry, arguments: str | None) -> None:
    """Records a person's word that a call with these arguments does not repeat `earlier`."""
    if different := _changed_names(earlier, arguments):
        history = unknown_calls.history_of(earlier)
        earlier.unseen = replace(history, new_if_different=(*history.new_if_different, tuple(sorted(different))))
    elif earlier.doubted_in and tx.one(Task, ids.root_of(earlier.id)).finished:
        # Otherwise one lost reply would make every later cycle of a Goal ask the same question.
        note_result_given(tx, earlier, to_task_id=None)


def _changed_names(earlier: Entry, arguments: str | None) -> set[str]:
    """The names of the arguments that differ both from those `earlier` ran with and from those it first proposed."""
    different = differences_between(earlier.arguments, arguments)
    if earlier.proposed_arguments:
        different &= differences_between(earlier.proposed_arguments, arguments)
    return different


def note_result_given(tx: Transaction, earlier: Entry, to_task_id: str | None) -> None:
    """Marks the effect as seen, unless another task got the result while its own task could still try it again."""
    own = earlier.task_id == to_task_id
    if earlier.state is CallState.SUCCEEDED and (own or not relations.may_act_again(tx, tx.one(Task, earlier.task_id))):
        unknown_calls.mark_seen(earlier)


def differences(earlier: Entry, call: Entry) -> set[str]:
    return differences_between(earlier.arguments, call.arguments)


def differences_between(first: str | None, second: str | None) -> set[str]:
    """The dotted names of the arguments, or of their fields, whose values differ."""
    if first == second:
        return set()
    if visible := set(_differing(encoding.loads(first), encoding.loads(second), "")):
        return visible
    # The same JSON can stand for different values: models of two classes, or models with an excluded field.
    first_details, second_details = (encoding.split(each or "")[1] or {} for each in (first, second))
    return set(_differing(first_details, second_details, "details"))


def _differing(first: Any, second: Any, name: str) -> Iterator[str]:
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first.keys() | second.keys():
            yield from _differing(first.get(key, ...), second.get(key, ...), f"{name}.{key}")
    elif not same_json(first, second):
        yield name
