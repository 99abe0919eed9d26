from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consigne.database_url import InvalidUrl, parse

PLAIN = "postgresql://ada:pw@db.example:5432/shop"


def parameters(url):
    return dict(parse_qsl(urlsplit(parse(url).dsn).query))


@pytest.mark.parametrize(
    "url",
    [
        PLAIN.replace("postgresql", "postgres"),
        PLAIN.replace("postgresql", "postgresql+asyncpg"),
        PLAIN.replace("postgresql", "postgresql+psycopg2"),
        f"jdbc:{PLAIN}",
        f' "{PLAIN}"\r\n',
        f"{PLAIN}?channel_binding=prefer&gssencmode=disable&target_session_attrs=any&supa=base-pooler.x&",
    ],
)
def test_other_spellings_of_a_url_mean_the_same(url):
    assert parse(url) == parse(PLAIN)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("aZ9/?#@:&=+ ,[]é", min_size=1, max_size=12), st.sampled_from(["", "?sslmode=require"]))
def test_an_unescaped_password_is_read_whole_and_is_not_in_the_name(password, query):
    url = parse(f"postgresql://ada:{password}@db.example:5432/shop{query}")
    assert url.name == "postgresql://db.example:5432/shop"
    assert unquote(urlsplit(url.dsn).password) == password


def test_escapes_several_hosts_and_an_at_sign_in_a_parameter_are_kept():
    assert parse("postgresql://a%40b:x%2Fy@h1:1,[::1]:2/d").dsn == "postgresql://a%40b:x%2Fy@h1:1,[::1]:2/d"
    url = "postgresql://db.example:5432/shop?user=ada@corp&password=p@ss"
    assert parse(url).name == "postgresql://db.example:5432/shop"
    assert parameters(url) == {"user": "ada@corp", "password": "p@ss"}


@pytest.mark.parametrize(
    ("url", "mode"),
    [
        (f"{PLAIN}?ssl=true", "require"),
        (f"{PLAIN}?ssl=false", "disable"),
        (f"{PLAIN}?ssl=verify-ca", "verify-ca"),
        (f"{PLAIN}?ssl=true&sslmode=prefer", "require"),
        (f"{PLAIN}?ssl=true&sslmode=verify-full", "verify-full"),
        (f"{PLAIN}?sslmode=no-verify", "require"),
        (f"{PLAIN}?sslaccept=strict", "verify-full"),
        (f"{PLAIN}?sslrootcert=system", "verify-full"),
        (f"jdbc:{PLAIN}?ssl=true", "verify-full"),
    ],
)
def test_the_strictest_tls_setting_applies(url, mode):
    assert parameters(url) == {"sslmode": mode}


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://u:Secret@h/d?channel_binding=require", "cannot honour channel_binding=require"),
        ("postgresql://u:Secret@h/d?gssencmode=require", "cannot honour gssencmode=require"),
        ("postgresql://u:Secret@h/d?require_auth=scram-sha-256", "cannot honour require_auth"),
        ("postgresql://u:Secret@h/d?target_session_attrs=standby", "cannot honour target_session_attrs=standby"),
        ("postgresql://u:Secret@h/d?connect_timeout=soon", "connect_timeout must be a whole number"),
        ("postgresql://u:Secret@h/d?ssl=perhaps", "sslmode must be one of"),
        ("postgresql://u:Top/Secret@h:port/d", "is malformed"),
        ("mysql://u:Secret@h/d", "got mysql://"),
        ("host=h password=Secret dbname=d", "as a URL"),
        ("u:Secret@h:5432/d", "as a URL"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_without_the_password(url, message):
    with pytest.raises(InvalidUrl, match=message) as refusal:
        parse(url)
    assert "Secret" not in str(refusal.value)
