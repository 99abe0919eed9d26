"""URLs, roles and servers as hosting providers set them up, against a real PostgreSQL."""

import os
import socket

import pytest
import trustme

from consigne import App, TaskState
from consigne.models import RestoreState
from consigne.models.db import postgres_connection
from consigne.models.db.database import DatabaseError
from consigne.models.db.opening import open_database
from consigne.testing import TestEngine
from tests.support.postgres import unprivileged
from tests.support.processes import ROOT, run_consigne

app = App()


@app.agent()
async def greeter(ctx):
    return "Hello"


async def runs_a_task(url):
    async with TestEngine(app, url) as engine:
        return (await engine.submit("greeter")).state is TaskState.COMPLETED


async def test_libpq_and_prisma_parameters_take_effect(postgres_url):
    query = "connect_timeout=10&keepalives=1&keepalives_count=3&pgbouncer=true&schema=public&statement_timeout=7000"
    db = await open_database(f"{postgres_url.replace('postgresql', 'postgresql+asyncpg')}?{query}")
    try:
        assert not db.writer.guesses
        assert (await db.fetch("SHOW statement_timeout", ()))[0][0] == "7s"
        stream = db.writer._connection._transport.get_extra_info("socket")
        assert stream.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert stream.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT) == 3
    finally:
        await db.close()


async def test_the_tables_go_in_the_schema_that_the_url_names(postgres, postgres_url):
    url, name = f"{postgres_url}?schema=Agents&connection_limit=1", postgres_url.rpartition("/")[2]
    with pytest.raises(DatabaseError, match="there is no schema Agents"):
        await open_database(url)
    postgres.execute('CREATE SCHEMA "Agents"', name)
    assert await runs_a_task(url)
    assert len(postgres.execute('SELECT 1 FROM "Agents".consigne_task', name)) == 1
    assert not postgres.execute("SELECT 1 FROM public.consigne_task", name)


async def test_tls_and_an_unescaped_password_work_and_are_never_weakened(private_postgres, tmp_path, monkeypatch):
    server, authority = private_postgres, trustme.CA()
    server.execute("CREATE ROLE ada SUPERUSER LOGIN PASSWORD 'Top/Sec@ret?9#'")
    url = server.create_database().replace("postgres@", "ada:Top/Sec@ret?9#@")
    with pytest.raises(DatabaseError, match="rejected SSL") as refusal:
        await open_database(f"{url}?ssl=true")
    assert "Sec" not in str(refusal.value)

    key = server.folder / "key.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key)
    key.chmod(0o600)
    os.chown(key, unprivileged().get("user", -1), -1)
    rules = "hostssl all ada all scram-sha-256\nhost all postgres all trust\n"
    (server.folder / "data" / "pg_hba.conf").write_text(rules)
    server.settings |= {"ssl": "on", "ssl_cert_file": key, "ssl_key_file": key}
    server.restart()
    assert await runs_a_task(f"{url}?ssl=true")
    with pytest.raises(DatabaseError, match="certificate verify failed"):
        await open_database(f"{url}?sslrootcert=system")
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    assert await runs_a_task(f"{url}?sslrootcert=system")


async def test_a_role_that_cannot_change_tables_works_once_their_owner_has_migrated(postgres):
    url = postgres.create_database(migrated=False)
    name = url.rpartition("/")[2]
    postgres.execute(f"CREATE ROLE {name}_app LOGIN")
    postgres.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC", name)
    postgres.execute(f"ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO {name}_app", name)
    postgres.execute("REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC", name)
    limited = url.replace("postgres@", f"{name}_app@")
    with pytest.raises(DatabaseError, match="Run `consigne migrate`"):
        await open_database(limited)
    done = run_consigne(ROOT, "migrate", "--db", url)
    assert "0001_initial" in done.stdout, done.stderr
    assert await runs_a_task(limited)
    async with TestEngine(app, url) as engine:  # The owner may read more of the server, yet finds the same database.
        assert [restore.restored_at for restore in await engine.db.select(RestoreState)] == [0]


async def test_a_connection_that_turns_read_only_is_replaced(postgres_url):
    db = await open_database(postgres_url)
    try:
        await db.writer.execute("SET default_transaction_read_only = on")
        with pytest.raises(DatabaseError, match="read-only transaction"):
            await db.writer.execute("DELETE FROM consigne_secret")
        await db.writer.execute("DELETE FROM consigne_secret")
    finally:
        await db.close()


async def test_a_database_that_is_not_utf8_is_refused_by_name(postgres):
    postgres.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(DatabaseError, match="its encoding is LATIN1, and Consigne needs UTF8"):
        await open_database(postgres.url("latin"))


async def test_too_old_a_server_is_refused_by_name(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_connection, "OLDEST_VERSION", 99)
    with pytest.raises(DatabaseError, match=r"the server is PostgreSQL \d\d, and Consigne needs 99 or newer"):
        await open_database(postgres_url)


@pytest.mark.parametrize(
    ("query", "method"), [("", "lz4"), ("?pgbouncer=true", "lz4"), ("?default_toast_compression=pglz", "pglz")]
)
async def test_large_values_are_compressed_with_lz4_unless_the_operator_chose_otherwise(postgres_url, query, method):
    async with TestEngine(app, postgres_url + query) as engine:
        await engine.submit("greeter", "Good morning. " * 50_000)
        assert (await engine.db.fetch("SELECT pg_column_compression(request) FROM consigne_origin", ()))[0][0] == method


@pytest.mark.parametrize("query", ["", "?pgbouncer=true"])
@pytest.mark.parametrize("right", ["SELECT ON pg_settings", "EXECUTE ON FUNCTION pg_show_all_settings"])
async def test_a_role_that_may_not_choose_lz4_still_writes_large_values(postgres, postgres_url, right, query):
    name = postgres_url.rpartition("/")[2]
    postgres.execute(f"CREATE ROLE {name}_app LOGIN")
    postgres.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {name}_app", name)
    postgres.execute(f"REVOKE {right} FROM PUBLIC", name)
    async with TestEngine(app, postgres_url.replace("postgres@", f"{name}_app@") + query) as engine:
        assert (await engine.submit("greeter", "Good morning. " * 50_000)).state is TaskState.COMPLETED
