import subprocess
import sys

import pytest

from consigne import Settings
from tests.support.processes import environment

MAIL = {"smtp_host": "127.0.0.1", "smtp_sender": "a@example.com", "smtp_recipients": "*"}
KEY = "whsec_hunter2hunter2hunter2hunter2"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"webhook_url": "http://127.0.0.1/hunter2"}, "CONSIGNE_WEBHOOK_SECRET is missing"),
        ({"webhook_url": "http://127.0.0.1/", "webhook_secret": "hunter2"}, "base64"),
        ({"webhook_url": "127.0.0.1/hunter2", "webhook_secret": KEY}, "URL looks like"),
        (MAIL | {"smtp_recipients": None}, "CONSIGNE_SMTP_RECIPIENTS is missing"),
        (MAIL | {"smtp_sender": "Reports"}, "sender looks like"),
        (MAIL | {"smtp_password": "hunter2"}, "no user name"),
        (MAIL | {"smtp_ca_file": "nowhere.pem"}, "nowhere.pem cannot be loaded"),
    ],
)
def test_a_transport_that_cannot_work_stops_the_start_and_tells_no_secret(given, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        Settings(**given)
    assert "hunter2" not in str(caught.value)


def test_printed_settings_hide_the_secrets():
    settings = Settings(
        **MAIL, smtp_username="u", smtp_password="hunter2", webhook_url="http://127.0.0.1/hunter2", webhook_secret=KEY
    )
    assert "hunter2" not in repr(settings) + settings.model_dump_json()


def test_a_start_with_only_the_outbox_imports_no_network_client():
    code = """import sys, consigne.app
consigne.app.configured_transports(consigne.app.Settings())
assert not {"httpx", "aiosmtplib"} & sys.modules.keys()"""
    assert subprocess.run([sys.executable, "-c", code], env=environment(), timeout=60).returncode == 0
