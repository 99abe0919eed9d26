"""How an agent says that it is done."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypedDict, Unpack

from typing_extensions import TypeVar

from consigne.engine import encoding
from consigne.engine.input import validation
from consigne.engine.sdk.files import File, ReadableFiles
from consigne.engine.settings import EngineSettings
from consigne.models.values import FollowUp, OutcomeKind, StoredOutcome

Data = TypeVar("Data", covariant=True, default=Any)
T = TypeVar("T", default=Any)


class Details(TypedDict, Generic[T], total=False):
    data: T
    files: Sequence[File]
    follow_ups: Sequence[FollowUp]
    goal_achieved: bool


@dataclass(frozen=True)
class Outcome(Generic[Data]):
    """If an agent is annotated `-> Outcome[Report]`, a parent that delegates to it gets `data` as a `Report`."""

    kind: OutcomeKind
    summary: str
    data: Data = None  # type: ignore[assignment]
    files: Sequence[File] = ()
    follow_ups: Sequence[FollowUp] = ()
    goal_achieved: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.summary, str):
            raise TypeError(f"An outcome's summary is text; got {type(self.summary).__name__}.")
        if self.kind is OutcomeKind.DELIVERABLE and self.data is None and not self.files:
            raise ValueError("A deliverable needs at least one file, or data.")

    @classmethod
    def deliverable(cls, summary: str, **details: Unpack[Details[T]]) -> "Outcome[T]":
        """The thing that was asked for: at least one file, or data."""
        return Outcome(OutcomeKind.DELIVERABLE, summary, **details)

    @classmethod
    def synthesis(cls, summary: str, **details: Unpack[Details[T]]) -> "Outcome[T]":
        """What was found or done."""
        return Outcome(OutcomeKind.SYNTHESIS, summary, **details)

    @classmethod
    def prepared_decision(cls, summary: str, **details: Unpack[Details[T]]) -> "Outcome[T]":
        """A choice laid out for a person to make."""
        return Outcome(OutcomeKind.PREPARED_DECISION, summary, **details)

    @classmethod
    def impossibility(cls, summary: str, **details: Unpack[Details[T]]) -> "Outcome[T]":
        """Why the request cannot be met."""
        return Outcome(OutcomeKind.IMPOSSIBILITY, summary, **details)


def to_stored(
    returned: object, readable_files: ReadableFiles, settings: EngineSettings, *, typed: bool
) -> StoredOutcome:
    """With `typed`, the data keeps its Python types, so that a parent gets it without validating it again."""
    outcome = Outcome.synthesis(returned) if isinstance(returned, str) else returned
    if not isinstance(outcome, Outcome):
        raise TypeError(f"An agent returns an Outcome or a str; got {type(returned).__name__}.")
    return StoredOutcome(
        OutcomeKind(outcome.kind),
        validation.prose(outcome.summary, "summary", settings),
        None if outcome.data is None else validation.value(outcome.data, "outcome's data", settings, typed=typed),
        readable_files.check(outcome.files),
        tuple(_checked_follow_up(follow_up, settings) for follow_up in outcome.follow_ups),
        bool(outcome.goal_achieved),
    )


def _checked_follow_up(given: FollowUp, settings: EngineSettings) -> FollowUp:
    if given.agent is not None and not isinstance(given.agent, str):
        raise TypeError(f"A follow-up takes its agent's name; got {type(given.agent).__name__}.")
    return FollowUp(validation.prose(given.request, "follow-up", settings), given.agent)


async def from_stored(stored: StoredOutcome, readable_files: ReadableFiles, data_type: Any = None) -> Outcome:
    return with_files(stored, {file.id: file for file in await readable_files.load(stored.file_ids)}, data_type)


def with_files(stored: StoredOutcome, loaded: Mapping[str, File], data_type: Any = None) -> Outcome:
    files = [loaded[id] for id in stored.file_ids if id in loaded]
    outcome = Outcome(
        OutcomeKind.SYNTHESIS,
        stored.summary,
        encoding.codec(data_type).decode(stored.data) if data_type and stored.data else encoding.loads(stored.data),
        files,
        stored.follow_ups,
        stored.goal_achieved,
    )
    # The kind is set afterwards, because the constructor refuses a deliverable whose files have since been deleted.
    object.__setattr__(outcome, "kind", stored.kind)
    return outcome
