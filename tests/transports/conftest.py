import ssl

import pytest
import trustme

from tests.transports.agents import new_app
from tests.transports.servers import MailServer, Receiver


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def ca_file(authority, tmp_path_factory):
    authority.cert_pem.write_to_path(path := tmp_path_factory.mktemp("tls") / "ca.pem")
    return path


@pytest.fixture(scope="session")
def tls(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.fixture
def app():
    return new_app()


@pytest.fixture
def mail():
    server = MailServer()
    yield server
    server.stop()


@pytest.fixture
def mail_settings(mail, ca_file):
    return {
        "smtp_host": "127.0.0.1",
        "smtp_port": mail.port,
        "smtp_ca_file": ca_file,
        "smtp_sender": "Rapports d'été <reports@example.com>",
        "smtp_recipients": "example.com, Ana@example.org",
    }


@pytest.fixture
def receiver(tls):
    server = Receiver(tls)
    yield server
    server.stop()
