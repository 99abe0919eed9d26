"""Reads a database URL as hosts and frameworks hand it out. No message repeats a password.

The terminal client needs this at every command, so it imports nothing heavy.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode

_POSTGRES_SCHEME = re.compile(r"(jdbc:)?postgres(ql)?(\+\w+)?", re.IGNORECASE)
_HOST = r"(?:\[[^\]@/]+\]|[^\s@/?:,\[\]]*)(?::\d*)?"
_AFTER_PASSWORD = re.compile(rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?P<path>/[^@?]*)?(?:\?(?P<query>.*))?")
_NOT_A_PATH = re.compile(r"(.*\s)?(host|dbname|server|password)\s*=.*|[^/@:]+:.*@[^/@]+:\d+/.*", re.IGNORECASE)
_TEXT_PARAMETERS = ("user", "password", "sslpassword", "host", "dbname", "application_name", "options")
"""Query parameters whose value may hold an `@`, as in `?user=ada@example.com`. That `@` does not end a password."""

_BOOLEANS = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}
_KEEPALIVE_PARAMETERS = ("keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout")
_IGNORABLE_VALUES = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    "target_session_attrs": ("any", "primary", "read-write"),
    "hostaddr": (),
    "replication": (),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
    "sslidentity": (),
}
"""Parameters that the driver cannot apply, each with the values that are safe to ignore. Any other is refused."""
_IGNORED_PARAMETERS = (
    "client_encoding", "fallback_application_name", "load_balance_hosts", "sslcompression",
    "max_connection_lifetime", "max_idle_connection_lifetime", "pool_timeout", "socket_timeout", "supa", "workaround",
)  # fmt: skip
"""They tune or label another client, and none affects security."""


class InvalidUrl(ValueError):
    """The message is one line for a person."""


@dataclass(frozen=True)
class PostgresUrl:
    name: str
    """The hosts and the database alone, for messages."""
    dsn: str = field(repr=False)
    """For asyncpg, which sends the parameters that it does not know to the server, as settings."""
    schema: str | None
    connect_seconds: int | None
    statement_cache: int | None
    connection_limit: int | None
    keepalive: dict[str, int] | None
    """libpq's parameters by name, or None to send no keepalives."""
    system_certificates: bool
    """The server's certificate is checked against the system's authorities."""
    client_certificate: tuple[str, str | None, str | None] | None = field(repr=False)
    """The certificate's file, the key's file and the key's password."""


def _split(url: str) -> tuple[str, str]:
    """The scheme and the rest. A plain path has the scheme `sqlite`."""
    scheme, separator, rest = url.strip().partition("://")
    if not separator:
        return "sqlite", scheme
    if scheme[:1] in ("'", '"'):  # Docker's --env-file keeps the quotes around a value.
        return scheme[1:], rest.removesuffix(scheme[0])
    return scheme, rest


def sqlite_file(url: str) -> Path | None:
    """The file that the URL names, or None if it is not SQLite's. Unlike `parse`, this refuses nothing."""
    scheme, path = _split(url)
    return Path(path).expanduser().resolve() if scheme == "sqlite" else None


def parse(url: str) -> Path | PostgresUrl:
    scheme, rest = _split(url)
    if _POSTGRES_SCHEME.fullmatch(scheme):
        return _postgres(rest, jdbc=scheme.lower().startswith("jdbc:"))
    if (path := sqlite_file(url)) is None:
        got = f"; got {scheme}://" if re.fullmatch(r"[\w+]+", scheme) else ""
        raise InvalidUrl(f"A database URL starts with sqlite:// or postgresql://, or is a file path{got}.")
    if rest.strip("/") in ("", ":memory:"):
        raise InvalidUrl("A SQLite database needs a file path: tasks have to outlive the process.")
    if "://" not in url and _NOT_A_PATH.fullmatch(rest):
        raise InvalidUrl("Write a PostgreSQL connection string as a URL: postgresql://USER:PASSWORD@HOST:PORT/DATABASE")
    return path


def _postgres(rest: str, *, jdbc: bool) -> PostgresUrl:
    credentials, address = _split_credentials(rest)
    parameters = dict(parse_qsl(address["query"] or ""))
    _drop_unsupported(parameters)
    _normalise_tls(parameters, jdbc=jdbc)
    system_certificates = parameters.get("sslrootcert") == "system"
    if system_certificates:
        del parameters["sslrootcert"]

    cache = _pop_number(parameters, "statement_cache_size", "prepared_statement_cache_size")
    pooled = _pop_boolean(parameters, "pgbouncer")
    schema = parameters.pop("schema", parameters.pop("currentSchema", None))
    if schema and not (pooled and schema == "public"):  # PgBouncer refuses a search path.
        parameters["search_path"] = '"' + schema.replace('"', '""') + '"'
    keepalive = {name: value for name in _KEEPALIVE_PARAMETERS if (value := _pop_number(parameters, name))}
    sends_keepalives = _pop_boolean(parameters, "keepalives") is not False
    connect_seconds = _pop_number(parameters, "connect_timeout")
    connection_limit = _pop_number(parameters, "connection_limit")

    place = address["hosts"] + (address["path"] or "")
    login = ":".join(quote(unquote(part), safe="") for part in credentials.split(":", 1))
    certificate = parameters.get("sslcert")
    return PostgresUrl(
        name=f"postgresql://{place}",
        dsn=f"postgresql://{login}{'@' * bool(login)}{place}{'?' * bool(parameters)}{urlencode(parameters)}",
        schema=schema,
        connect_seconds=connect_seconds,
        statement_cache=0 if pooled and cache is None else cache,
        connection_limit=connection_limit,
        keepalive=keepalive if sends_keepalives else None,
        system_certificates=system_certificates,
        client_certificate=(certificate, parameters.get("sslkey"), parameters.get("sslpassword"))
        if certificate
        else None,
    )


def _split_credentials(rest: str) -> tuple[str, re.Match[str]]:
    """People paste passwords unescaped, so the password ends at the first `@` that a valid address follows."""
    for start in (0, *(at.end() for at in re.finditer("@", rest))):
        if address := _AFTER_PASSWORD.fullmatch(rest, start):
            with_at = [pair for pair in (address["query"] or "").split("&") if "@" in pair]
            if all(pair.partition("=")[0] in _TEXT_PARAMETERS for pair in with_at):
                return rest[: max(start - 1, 0)], address
    raise InvalidUrl("The PostgreSQL URL is malformed. Its form is postgresql://USER:PASSWORD@HOST:PORT/DATABASE")


def _drop_unsupported(parameters: dict[str, str]) -> None:
    for name in _IGNORED_PARAMETERS:
        parameters.pop(name, None)
    for name, harmless in _IGNORABLE_VALUES.items():
        if (value := parameters.pop(name, None)) is not None and value not in harmless:
            advice = f"It accepts {name}={' or '.join(harmless)}." if harmless else "Remove it."
            if name == "channel_binding":
                advice = "To authenticate the server by its certificate, use sslmode=verify-full&sslrootcert=system."
            raise InvalidUrl(f"Consigne cannot honour {name}={value} in the database URL. {advice}")


def _normalise_tls(parameters: dict[str, str], *, jdbc: bool) -> None:
    """Turns other clients' TLS parameters into `sslmode`. Where several are given, the strictest applies."""
    modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
    asked = [parameters.pop("sslmode")] if "sslmode" in parameters else []
    if (ssl := parameters.pop("ssl", None)) is not None:
        on = "verify-full" if jdbc and not asked else "require"
        asked.append({True: on, False: "disable", None: ssl}[_BOOLEANS.get(ssl.lower())])
    if _pop_boolean(parameters, "requiressl"):
        asked.append("require")
    if parameters.pop("sslaccept", "accept_invalid_certs") != "accept_invalid_certs":
        parameters.setdefault("sslrootcert", "system")
        asked.append("verify-full")
    if parameters.get("sslrootcert") == "system":
        if "sslcrl" in parameters:
            raise InvalidUrl("Consigne cannot honour sslcrl with sslrootcert=system. Name the root certificate's file.")
        asked.append("verify-full")
    asked = ["require" if mode == "no-verify" else mode.replace("_", "-") for mode in asked]
    if not set(asked) <= set(modes):
        raise InvalidUrl(f"In the database URL, sslmode must be one of: {', '.join(modes)}.")
    if asked:
        parameters["sslmode"] = max(asked, key=modes.index)


def _pop_number(parameters: dict[str, str], *names: str) -> int | None:
    """Removes a parameter that may have any of those names, and returns its value."""
    values = [parameters.pop(name) for name in names if name in parameters]
    if values and not values[0].isdecimal():
        raise InvalidUrl(f"In the database URL, {names[0]} must be a whole number.")
    return int(values[0]) if values else None


def _pop_boolean(parameters: dict[str, str], name: str) -> bool | None:
    if (value := parameters.pop(name, None)) is None:
        return None
    if value.lower() not in _BOOLEANS:
        raise InvalidUrl(f"In the database URL, {name} must be true or false.")
    return _BOOLEANS[value.lower()]
