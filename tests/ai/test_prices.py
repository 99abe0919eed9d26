"""List prices, which are applied as flat rates where that gives the same cost."""

import genai_prices
import pytest

from consigne.ai import prices
from consigne.ai.prices import ModelName, Usage


@pytest.mark.parametrize(
    "model",
    [ModelName("gpt-4o", "openai"), ModelName("claude-sonnet-4-5", "anthropic"), ModelName("sonar", "perplexity")],
)
@pytest.mark.parametrize("usage", [Usage(), Usage(5_000, 300, 3_000, 1_000), Usage(900_000, 300)])
def test_the_cost_is_the_list_price_also_with_caches_tiers_and_fees(model, usage):
    listed = genai_prices.calc_price(genai_prices.Usage(**vars(usage)), model.name, provider_id=model.provider)
    assert prices.cost(model, usage, None) == listed.total_price
