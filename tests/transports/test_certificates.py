"""A receiver whose certificate is not trusted fails a delivery at once. One that is only away gets another try."""

from datetime import UTC, datetime

import pytest

from consigne import Rejected
from consigne.transports.endpoint import Endpoint

SECRET = "whsec_" + "A" * 32


async def refusal_by(endpoint):
    with pytest.raises(Rejected, match="cannot be reached") as raised:
        await endpoint.notify("msg_1", datetime.now(UTC), "task.finished", {})
    return raised.value


async def test_an_untrusted_certificate_is_not_tried_again(receiver):
    assert (await refusal_by(Endpoint(receiver.url, SECRET))).retry_after is None
    assert receiver.requests == []


async def test_a_receiver_that_is_away_is_tried_again(receiver, ca_file):
    receiver.stop()
    assert (await refusal_by(Endpoint(receiver.url, SECRET, ca_file=ca_file))).retry_after == 0
