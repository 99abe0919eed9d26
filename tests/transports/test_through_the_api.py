import asyncio

from tests.support.client import until

DELIVER = """mutation($id: ID!) {
    fileDeliver(fileId: $id) { delivery { id } userErrors { code blockers } } }"""
FILES = "state lastAttempt { number } outcome { files { id url deliveries { id state error call { id } } } }"
CONTRACT = {"deliverTo": [{"transport": "email", "to": "bob@example.com"}]}


async def reaches(api, task_id, state):
    task = await api.until(task_id, FILES, lambda task: f"'state': '{state}'" in str(task["outcome"]))
    assert (task["state"], task["lastAttempt"]["number"]) == ("COMPLETED", 1)
    (file,) = task["outcome"]["files"]
    (delivery,) = file["deliveries"]
    return file, delivery


async def test_mail_goes_out_once_through_a_refusal_and_a_kill(serve, db_url, mail, mail_settings, tls):
    mail.on_recipient = "550 No such user"
    mail.start(tls_context=tls)
    server = serve("tests.transports.agents:app", db_url, lease_seconds=2, **mail_settings)
    async with server.client() as api:
        task = await api.create("writer", contract=CONTRACT)
        file, failed = await reaches(api, task, "FAILED")
        mail.on_recipient = "250 OK"
        replies = await asyncio.gather(*(api.mutate(DELIVER, id=file["id"]) for _ in range(5)))
        assert {reply["delivery"]["id"] for reply in replies} == {failed["id"]}
        await reaches(api, task, "SENT")
        (message,) = mail.received
        assert next(message.iter_attachments()).get_content() == await api.download(file["url"])

        mail.on_data = "hang"
        task = await api.create("writer", contract=CONTRACT)
        await until(lambda: len(mail.received) == 2)
    server.kill()
    mail.on_data = "250 OK"
    async with server.start().client() as api:
        file, unknown = await reaches(api, task, "UNKNOWN")
        inbox = await api.query("{ waits { nodes { task { id } ... on VerificationWait { call { id state } } } } }")
        assert inbox["waits"]["nodes"] == [{"task": {"id": task}, "call": unknown["call"] | {"state": "UNKNOWN"}}]
        errors = (await api.query(DELIVER, id=file["id"]))["fileDeliver"]["userErrors"]
        assert errors == [{"code": "UNVERIFIED_EFFECT", "blockers": [unknown["call"]["id"]]}]
        await reaches(api, await api.create("writer", contract=CONTRACT), "SENT")
    assert len({message["Message-ID"] for message in mail.received}) == len(mail.received) == 3
