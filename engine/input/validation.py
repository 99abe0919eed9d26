"""Checks callers' input and puts it in its stored form, before any transaction starts."""

import hashlib
import math
import mimetypes
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_HALF_EVEN, Decimal, InvalidOperation
from fnmatch import fnmatchcase
from typing import Any, TypeVar, cast

from consigne.engine import encoding
from consigne.engine.catalog import Catalog
from consigne.engine.clock import from_datetime
from consigne.engine.encoding import text
from consigne.engine.errors import ErrorCode, Refusal, invalid, too_large
from consigne.engine.input import labels, schemas, secrets
from consigne.engine.input.lists import as_tuple
from consigne.engine.input.types import Limits, NewAmendment, NewFile, NewStep, NewTask
from consigne.engine.settings import EngineSettings
from consigne.engine.values.rewriting import rewritten
from consigne.models.values import Amounts, ApprovalKind, Ceilings, Contract, Destination, StoredMessage

T = TypeVar("T")
_SHORT_TEXT_LENGTH = 500
_TITLE_LENGTH = 80
_NEWER_FIELDS = {"labels"}
_PLAN_STEPS = 1000
_MOST = {"tokens": 2**53, "cost": 10**9, "seconds": 10**12}
_MAIL_DOMAIN = re.compile(r"@[\w-]+(?:\.[\w-]+)+$")
_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+( *;[ -~]*)?", re.ASCII)


@dataclass(frozen=True)
class FileDraft:
    """A checked `NewFile`: new content, an upload, or another file. `field` is its path in the input, for refusals."""

    name: str
    media_type: str | None
    field: str
    content: bytes | None = None
    sha256: str | None = None
    upload_id: str | None = None
    file_id: str | None = None


@dataclass(frozen=True)
class Keyed:
    """An idempotency key, and a fingerprint of the input that came with it."""

    key: str
    digest: str


@dataclass
class TaskDraft:
    """A checked `NewTask`. Rules must not change it, since a rule can run several times."""

    agent: str
    request: str
    title: str
    contract: Contract
    context: str | None = None
    input: str | None = None
    conversation_id: str | None = None
    channel: str | None = None
    messages: tuple[StoredMessage, ...] = ()
    files: tuple[FileDraft, ...] = ()
    plan: tuple[NewStep, ...] = ()
    limits: Ceilings | None = None
    priority: int = 0
    keyed: Keyed | None = None
    labels: tuple[str, ...] = ()

    @property
    def weight(self) -> int:
        """Roughly how many bytes it writes. The committer uses this to bound the size of a batch."""
        texts = self.request, self.context, self.input, *(m.text for m in self.messages)
        return sum(len(part or "") for part in (*texts, *(file.content for file in self.files)))


@dataclass(frozen=True)
class AmendmentDraft:
    expected_revision: int
    text: str
    deliverable: str | None
    files: tuple[FileDraft, ...]
    keyed: Keyed | None


def task(
    new: NewTask, catalog: Catalog, settings: EngineSettings, *, has_files: bool = False, with_its_key: bool = True
) -> TaskDraft:
    agent = catalog.agent(new.agent)
    for field, given in (("request", new.request), ("context", new.context or ""), ("channel", new.channel or "")):
        must_be_text(given, field)
    if not new.request.strip() and new.input is None and not (new.files or has_files):
        raise invalid("request", "The request is empty.")
    if not (isinstance(new.priority, int) and -(2**31) <= new.priority < 2**31):
        raise invalid("priority", "The priority must be a whole number that fits in 32 bits.")
    draft = TaskDraft(
        agent=agent.name,
        request=new.request,
        title=short_text(new.title, "title")
        if new.title and str(new.title).strip()
        else title_of(new.request) or agent.name,
        contract=contract(new.contract, catalog),
        context=new.context,
        input=agent_input(new.input, agent.input_schema, settings),
        conversation_id=None if new.conversation_id is None else short_text(new.conversation_id, "conversation.id"),
        channel=new.channel,
        messages=tuple(
            StoredMessage(
                text(m.author),
                text(m.text),
                m.external_id and text(m.external_id),
                from_datetime(m.sent_at) if m.sent_at else None,
            )
            for m in new.messages
        ),
        files=files(new.files, settings),
        plan=steps(new.plan, "plan"),
        limits=ceilings(new.limits, "limits"),
        priority=new.priority,
        labels=labels.checked(new.labels) if new.labels else (),
    )
    return with_key(draft, new, {}) if with_its_key else draft


def with_key(draft: TaskDraft, new: NewTask, upload_checksums: Mapping[str, str | None]) -> TaskDraft:
    """Adds the idempotency key. Its fingerprint walks all of the input, which for megabytes takes seconds."""
    if new.idempotency_key is None:
        return draft
    rest = fields_to_fingerprint(draft) | {"input": None, "files": (), "keyed": None}
    # Storing the input has used up any iterator in it, so then its JSON stands for it.
    input = encoding.loads(draft.input) if draft.input and encoding.kept_only_as_json(draft.input) else new.input
    draft.keyed = keyed(new.idempotency_key, rest, input, _by_content(draft.files, upload_checksums))
    return draft


def fields_to_fingerprint(given: object) -> dict[str, Any]:
    """A field that 0.1.0 lacked counts only when it is set, so the keys that release stored still match."""
    return {name: value for name, value in vars(given).items() if value or name not in _NEWER_FIELDS}


def amendment(
    new: NewAmendment, task_id: str, settings: EngineSettings, upload_checksums: Mapping[str, str | None]
) -> AmendmentDraft:
    if not new.text.strip():
        raise invalid("text", "The amendment is empty.")
    given = files(new.files, settings)
    named = _by_content(given, upload_checksums)
    key = keyed(new.idempotency_key, task_id, new.expected_revision, new.text, new.deliverable, named)
    return AmendmentDraft(new.expected_revision, new.text, new.deliverable, given, key)


def keyed(key: str | None, *input: Any) -> Keyed | None:
    if key is None:
        return None
    return Keyed(short_text(key, "idempotencyKey"), encoding.fingerprint(*input, with_secrets=True))


def _by_content(given: tuple[FileDraft, ...], upload_checksums: Mapping[str, str | None]) -> list[FileDraft]:
    """The files as a key's fingerprint counts them: by their content, so that a repeat may upload them again."""
    return [
        replace(file, upload_id=None, sha256=checksum)
        if (checksum := upload_checksums.get(file.upload_id or ""))
        else replace(file, content=None)
        for file in given
    ]


def title_of(request: str) -> str:
    line = " ".join(request.lstrip()[:_SHORT_TEXT_LENGTH].partition("\n")[0].split())
    return line if len(line) <= _TITLE_LENGTH else line[: _TITLE_LENGTH - 1].rstrip() + "…"


def must_be_text(given: object, field: str) -> None:
    if not isinstance(given, str):
        raise invalid(field, f"The {field} must be text; got {type(given).__name__}.")


def short_text(name: str, field: str) -> str:
    """For a text that names something, such as a title or a key. It may not be blank."""
    must_be_text(name, field)
    if not name.strip():
        raise invalid(field, f"The {field} is empty.")
    if len(name) > _SHORT_TEXT_LENGTH:
        raise Refusal(ErrorCode.TOO_LARGE, f"The {field} is longer than {_SHORT_TEXT_LENGTH} characters.", field=field)
    return text(name)


def value(given: Any, field: str, settings: EngineSettings, *, typed: bool = False) -> str:
    """The value as stored text. With `typed`, it keeps its Python types for a receiver that declares them."""
    try:
        if typed:
            encoded = encoding.dumps_typed(given)
        else:
            encoding.loads(encoded := encoding.dumps(given))
    except ValueError as error:
        raise invalid(field, f"The {field} cannot be stored as JSON: {error}.") from None
    if size_of(encoded) > settings.max_value_bytes:
        raise too_large(f"The {field}'s bytes exceed", "max_value_bytes", settings.max_value_bytes, field)
    return encoded


def rereadable(given: T, field: str) -> T:
    """The value with a list in place of each iterator in it. Use it on a value that is read more than once."""
    try:
        return cast(T, rewritten(given, lambda part: list(part) if encoding.is_iterator(part) else part))
    except ValueError as error:
        raise invalid(field, f"The {field} cannot be stored as JSON: {error}.") from None


def prose(given: str, field: str, settings: EngineSettings) -> str:
    """For a text that may be long or blank, such as a question or a summary."""
    if len(given) > settings.max_value_bytes:
        raise too_large(f"The {field}'s length exceeds", "max_value_bytes", settings.max_value_bytes, field)
    return text(given)


def size_of(encoded: str) -> int:
    return len(encoded) if encoded.isascii() else len(encoded.encode())


def agent_input(given: Any, schema: str | None, settings: EngineSettings) -> str | None:
    encoded = None if given is None else value(given, "input", settings, typed=True)
    # An input whose fields all have defaults may be left out.
    if encoded or schemas.misfit(schema, "{}"):
        schemas.check(schema, encoded, "input", "The input does not fit the agent's schema")
    if encoded is None:
        return None
    secrets.refuse_masks(schema, encoded, "input")
    return secrets.conceal(schema, encoded)


def contract(given: Contract | None, catalog: Catalog) -> Contract:
    if given is None:
        return _NO_CONTRACT
    destinations = as_tuple(given.deliver_to)
    for position, destination in enumerate(destinations):
        check_destination(destination, catalog, f"contract.deliverTo.{position}")
    return Contract(
        deliverable=given.deliverable and text(given.deliverable),
        sources=None if given.sources is None else tuple(dict.fromkeys(map(text, as_tuple(given.sources)))),
        constraints=tuple(map(text, as_tuple(given.constraints))),
        approvals=tuple(dict.fromkeys(map(ApprovalKind, as_tuple(given.approvals)))),
        deliver_to=tuple(dict.fromkeys(map(normal_form, destinations))),
    )


_NO_CONTRACT = Contract()


def normal_form(destination: Destination) -> Destination:
    """The one spelling of a destination, so that no file goes to it twice. A mail domain has no letter case."""
    to = _MAIL_DOMAIN.sub(lambda domain: domain[0].lower(), text(destination.to or "").strip())
    return Destination(text(destination.transport).strip(), to or None)


def check_destination(destination: Destination, catalog: Catalog, field: str) -> None:
    destination = normal_form(destination)
    name, to = destination.transport, destination.to
    if (transport := catalog.transports.get(name)) is None:
        known = ", ".join(sorted(catalog.transports)) or "none"
        message = f"The operator has set up no transport named {name[:200]!r}. Known transports: {known}."
        raise Refusal(ErrorCode.TRANSPORT_NOT_AUTHORIZED, message, field=f"{field}.transport")
    if to is None:
        if transport.needs_recipient:
            raise invalid(f"{field}.to", f"The transport {name!r} needs a `to` address.")
    elif not short_text(to, f"{field}.to").isprintable():
        raise invalid(f"{field}.to", "The address holds a line break or a control character.")
    elif not accepts(transport.recipients, to):
        message = f"The transport {name!r} does not accept the address {to!r}."
        raise Refusal(ErrorCode.TRANSPORT_NOT_AUTHORIZED, message, field=f"{field}.to")


def accepts(patterns: Sequence[str], to: str) -> bool:
    """Whether an address fits a pattern such as `*@example.com`. A list of addresses, or `..`, fits only `*`."""
    single = to.count("@") <= 1 and not re.search(r"[,;<>]|\.\.", to)
    return any(p == "*" or p == to or (single and fnmatchcase(to.lower(), p.lower())) for p in patterns)


def files(given: Sequence[NewFile], settings: EngineSettings) -> tuple[FileDraft, ...]:
    return tuple(file(new, settings, f"files.{position}") for position, new in enumerate(given))


def file(new: NewFile, settings: EngineSettings, field: str) -> FileDraft:
    if [new.content, new.upload_id, new.file_id].count(None) != 2:
        raise invalid(field, "A file needs exactly one of text, base64, uploadId and fileId.")
    if new.media_type is not None and not is_media_type(new.media_type.strip()):
        raise invalid(f"{field}.mediaType", "A media type looks like text/plain.")
    content = text(new.content).encode() if isinstance(new.content, str) else new.content
    if content is not None and len(content) > settings.max_file_bytes:
        raise too_large("The file's bytes exceed", "max_file_bytes", settings.max_file_bytes, field)
    name = short_text(new.name, f"{field}.name")
    media_type = new.media_type.strip() if new.media_type else mimetypes.guess_type("x." + name.rpartition(".")[2])[0]
    if media_type is None and isinstance(new.content, str):
        media_type = "text/plain"
    sha256 = None if content is None else hashlib.sha256(content).hexdigest()
    return FileDraft(name, media_type, field, content, sha256, new.upload_id, new.file_id)


def is_media_type(given: str) -> bool:
    return len(given) <= 255 and bool(_MEDIA_TYPE.fullmatch(given))


def steps(given: Sequence[NewStep], field: str) -> tuple[NewStep, ...]:
    if len(given) > _PLAN_STEPS:
        raise Refusal(ErrorCode.TOO_LARGE, f"A plan has at most {_PLAN_STEPS:,} steps.", field=field)
    checked, keys = [], set()
    for position, step in enumerate(given):
        key = None if step.key is None else short_text(step.key, f"{field}.{position}.key")
        if key is not None and key in keys:
            raise invalid(f"{field}.{position}.key", f"Two steps have the key {key!r}.")
        keys.add(key)
        checked.append(NewStep(short_text(step.title, f"{field}.{position}.title"), key))
    return tuple(checked)


def ceilings(limits: Limits | None, field: str) -> Ceilings | None:
    if limits is None:
        return None
    given = Ceilings(
        _units(limits.tokens, "tokens", 1, field),
        _units(limits.cost, "cost", 10**9, field),
        _units(limits.seconds, "seconds", 10**6, field),
    )
    return None if given == Ceilings() else given


def amounts(tokens: int = 0, cost: Decimal | float | str = 0, seconds: float = 0) -> Amounts:
    return Amounts(*(units or 0 for units in ceilings(Limits(tokens, cost, seconds), "usage") or ()))


def _units(amount: Decimal | float | str | None, name: str, scale: int, field: str) -> int | None:
    if amount is None:
        return None
    try:
        exact = Decimal(str(amount).strip())
    except InvalidOperation:
        exact = Decimal(math.nan)
    if not exact.is_finite() or not 0 <= exact <= _MOST[name]:
        raise invalid(
            f"{field}.{name}", f"The {name} must be a number from 0 to {_MOST[name]:,}; got {str(amount)[:50]}."
        )
    return int((exact * scale).to_integral_value(ROUND_HALF_EVEN))
