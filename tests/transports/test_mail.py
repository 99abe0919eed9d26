import ssl

import pytest

from consigne import Verification
from consigne.testing import TestEngine
from consigne.transports.mail import email
from tests.support.refusals import refused
from tests.transports.agents import AWKWARD_NAMES, BYTES, deliveries, delivery, send
from tests.transports.servers import PASSWORD

TO = "bob@example.com"


@pytest.fixture
async def engine(app, db_url, mail_settings):
    async with TestEngine(app, db_url, **mail_settings) as engine:
        yield engine


async def test_a_file_arrives_unchanged_over_either_kind_of_tls_with_a_login(app, mail, mail_settings, tls):
    for mode, options in [
        ("starttls", {"tls_context": tls, "require_starttls": True, "auth_required": True}),
        ("implicit", {"ssl_context": tls, "auth_require_tls": False}),
    ]:
        mail.start(**options)
        async with TestEngine(app, **mail_settings, smtp_tls=mode, smtp_username="u", smtp_password=PASSWORD) as engine:
            sent = await delivery(engine, await send(engine, "email", " ana@EXAMPLE.org ", names=["report.csv"]))
        mail.stop()
        message = mail.received.pop()
        (attachment,) = message.iter_attachments()
        assert (attachment.get_content_type(), attachment.get_payload(decode=True)) == ("text/csv", BYTES)
        assert (message["From"], message["To"]) == ("Rapports d'été <reports@example.com>", "ana@example.org")
        assert (sent.state, sent.receipt) == ("SENT", f"{message['Message-ID']}: 250 OK")


@pytest.mark.logs_errors("SMTP session exception")
async def test_nothing_is_sent_without_verified_tls_or_with_a_wrong_password(
    app, mail, mail_settings, tls, authority, caplog
):
    misnamed = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("mail.example.com").configure_cert(misnamed)
    for context, settings, cause in [
        (None, {}, "STARTTLS"),
        (tls, {"smtp_ca_file": None}, "CERTIFICATE_VERIFY_FAILED"),
        (misnamed, {}, "CERTIFICATE_VERIFY_FAILED"),
        (tls, {"smtp_username": "u", "smtp_password": "a wrong password"}, "535"),
    ]:
        mail.start(tls_context=context)
        async with TestEngine(app, **mail_settings | settings) as engine:
            failed = await delivery(engine, await send(engine, "email", TO))
        mail.stop()
        assert (failed.state, mail.received) == ("FAILED", [])
        assert cause in failed.error
        assert "a wrong password" not in failed.error + caplog.text


async def test_a_refusal_is_a_failure_and_silence_after_the_message_is_a_doubt(app, db_url, mail):
    mail.start()
    settings = {"sender": "a@example.com", "recipients": [TO], "port": mail.port, "tls": "none"}
    app.add_transport(email("127.0.0.1", **settings))
    app.add_transport(email("127.0.0.1", name="hasty", timeout=1, **settings))
    async with TestEngine(app, db_url) as engine:
        for transport, mail.on_recipient, mail.on_data, state in [
            ("email", "550 No such user", "250 OK", "FAILED"),
            ("email", "250 OK", "554 Spam", "FAILED"),
            ("email", "250 OK", "251 Odd", "UNKNOWN"),
            ("email", "250 OK", "drop", "UNKNOWN"),
            ("hasty", "250 OK", "hang", "UNKNOWN"),
        ]:
            task = await send(engine, transport, TO)
            assert (task.state, (await delivery(engine, task)).state) == ("COMPLETED", state)
        assert len({message["Message-ID"] for message in mail.received}) == len(mail.received) == 4


async def test_a_message_that_is_sent_again_keeps_its_message_id(engine, mail, tls):
    mail.start(tls_context=tls)
    mail.on_data = "drop"
    task = await send(engine, "email", TO)
    mail.on_data = "250 OK"
    await engine.reply((await engine.waits(task.id))[0], Verification(False))
    first, second = mail.received
    assert (first["Message-ID"], (await delivery(engine, task)).state) == (second["Message-ID"], "SENT")


async def test_awkward_file_names_arrive_as_text(engine, mail, tls):
    mail.start(tls_context=tls)
    task = await send(engine, "email", TO, names=[*AWKWARD_NAMES, "forwarded.eml"])
    assert {each.state for each in await deliveries(engine, task)} == {"SENT"}
    names = []
    for message, envelope in zip(mail.received, mail.envelopes, strict=True):
        (attachment,) = message.iter_attachments()
        assert (envelope.rcpt_tos, message["Bcc"], attachment["Bcc"], message.defects) == ([TO], None, None, [])
        assert attachment.get_payload(decode=True) == BYTES
        assert envelope.content.isascii() and b"\0" not in envelope.content
        names.append(attachment.get_filename())
    assert {*AWKWARD_NAMES[:2], AWKWARD_NAMES[-1], ".._.._up.txt"} < set(names)
    assert all(name.isprintable() and "/" not in name for name in names)


async def test_awkward_addresses_arrive_as_text_or_are_refused_clearly(engine, mail, tls):
    mail.start(tls_context=tls, enable_SMTPUTF8=True)
    for to in ["zoé@example.com", "o'brien+q3@example.com"]:
        assert (await delivery(engine, await send(engine, "email", to))).state == "SENT"
        assert (mail.envelopes.pop().rcpt_tos, mail.received.pop()["To"]) == ([to], to)
    for to, code in [
        (None, "INVALID_INPUT"),
        ("bob@example.com\r\nBcc: eve@example.com", "INVALID_INPUT"),
        ("eve@example.net", "TRANSPORT_NOT_AUTHORIZED"),
        ("eve@example.com.example.net", "TRANSPORT_NOT_AUTHORIZED"),
        ("eve@example.net, bob@example.com", "TRANSPORT_NOT_AUTHORIZED"),
        ('"eve@example.net"@example.com', "TRANSPORT_NOT_AUTHORIZED"),
        ("../bob@example.com", "TRANSPORT_NOT_AUTHORIZED"),
    ]:
        assert (await refused(engine, send(engine, "email", to), code)).field == "contract.deliverTo.0.to"
    for to in ['"bob b"@example.com', "eve%example.net@example.com", "eve bob@example.com"]:
        assert "not a plain e-mail address" in (await delivery(engine, await send(engine, "email", to))).error
    mail.stop()
    mail.start(tls_context=tls, enable_SMTPUTF8=False)
    assert "SMTPUTF8" in (await delivery(engine, await send(engine, "email", "zoé@example.com"))).error
    assert mail.received == []
