"""Values of many annotated types arrive equal and of the same types, by every route, live and replayed."""

import functools
import json
import os

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings

from consigne.engine import encoding
from consigne.engine.input import schemas
from tests.engine.values.samples import TYPES, portrait

EXAMPLES = int(os.environ.get("VALUE_EXAMPLES", 12))


def examples_of(strategy, count):
    found = []

    @seed(12)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(value):
        found.append(value)

    collect()
    return found


@functools.cache
def examples():
    return [(annotation, examples_of(strategy, EXAMPLES)) for annotation, strategy in TYPES]


@pytest.mark.parametrize("position", range(len(TYPES)), ids=[str(annotation)[-40:] for annotation, _ in TYPES])
def test_a_codec_gives_back_what_it_was_given_and_leaves_it_untouched(position):
    annotation, values = examples()[position]
    for value in values:
        before = portrait(value)
        for encoded in (encoding.codec(annotation).encode(value), encoding.dumps_typed(value)):
            assert portrait(encoding.Codec(annotation).decode(encoded)) == before == portrait(value), encoded
            json.loads(encoding.shown(encoded))
            assert schemas.misfit(encoding.codec(annotation).schema, encoded) is None, encoded
