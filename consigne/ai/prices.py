"""What a model's tokens cost."""

import time
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property, lru_cache

Rate = Decimal | float | str

_CHECKED_TOKENS = 120_000
"""Most models that charge more for a long prompt do so above this size."""


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """All of them, including those that were read from a cache or written to one."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class ModelName:
    name: str
    provider: str | None = None
    """Such as `openai`."""
    url: str | None = None
    """The provider's address. One client can serve several providers, so this decides the price before `provider`."""

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}" if self.provider else self.name


@dataclass(frozen=True)
class Price:
    """The cost of a million tokens, in place of the list price. `Price(0, 0)` is a free model."""

    input: Rate
    output: Rate
    cached: Rate | None = None
    """For input that is read from the provider's cache. Default: as other input."""
    cache_write: Rate | None = None
    """For input that is written to that cache. Default: as other input."""

    def __post_init__(self) -> None:
        with suppress(InvalidOperation):
            if all(rate.is_finite() and rate >= 0 for rate in self._rates):
                return
        raise ValueError(f"The amounts of a price are numbers of at least 0; got {self!r}.")

    @cached_property
    def _rates(self) -> list[Decimal]:
        rates = self.input, self.output, self.cached, self.cache_write
        return [Decimal(str(self.input if rate is None else rate)) for rate in rates]

    def of(self, usage: Usage) -> Decimal:
        uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        counts = uncached, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
        return sum((count * rate for count, rate in zip(counts, self._rates, strict=True)), Decimal()) / 1_000_000


def cost(model: ModelName, usage: Usage, price: Price | None) -> Decimal | None:
    """The cost at the given price, or else at the list price. None if the model has no list price."""
    if price:
        return price.of(usage)
    if not is_listed(model):
        return None
    if usage.tokens <= _CHECKED_TOKENS and (rates := _flat_rates(model, minute=int(time.time()) // 60)):
        return rates.of(usage)
    return _list_price(model, usage)


def load_list() -> None:
    """Imports the list prices, which is too slow to be left to a task's first request."""
    is_listed(ModelName("gpt-4o", "openai"))


@lru_cache(maxsize=256)
def is_listed(model: ModelName) -> bool:
    """Cached, because a search for a model that is not listed, such as a local one, goes through the whole list."""
    return _list_price(model, Usage()) is not None


@lru_cache(maxsize=256)
def _flat_rates(model: ModelName, minute: int) -> Price | None:
    """The list price as four rates, which are far quicker to apply. None if they would not give the same cost.

    `minute` is only part of the cache's key. It makes the rates expire, because some prices depend on the time of day,
    and the list can be updated.
    """
    one_of_each = Usage(1), Usage(0, 1), Usage(1, 0, 1), Usage(1, 0, 0, 1)
    rates = Price(*((_list_price(model, usage) or Decimal()) * 1_000_000 for usage in one_of_each))
    most = _CHECKED_TOKENS
    checks = Usage(), Usage(most, most, most // 2, most // 4)  # These reveal a fee for each request, and any tier.
    return rates if all(rates.of(usage) == _list_price(model, usage) for usage in checks) else None


def _list_price(model: ModelName, usage: Usage) -> Decimal | None:
    import genai_prices  # It comes with the extras, and `consigne.ai` can be imported without any.

    counts = genai_prices.Usage(**vars(usage))
    if model.url:
        with suppress(LookupError, ValueError):  # The address may be a proxy's, and then the provider's name decides.
            return genai_prices.calc_price(counts, model.name, provider_api_url=model.url).total_price
    with suppress(LookupError, ValueError):
        return genai_prices.calc_price(counts, model.name, provider_id=model.provider).total_price
    return None
