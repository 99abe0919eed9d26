"""What a model's tokens cost."""

from dataclasses import dataclass
from decimal import Decimal

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.usage import RequestUsage


@dataclass(frozen=True)
class Price:
    """The cost of a million tokens, in place of the one that Pydantic AI knows. `Price(0, 0)` is a free model."""

    input: Decimal | float | str
    output: Decimal | float | str

    def __post_init__(self) -> None:
        if not all(Decimal(str(rate)).is_finite() and Decimal(str(rate)) >= 0 for rate in (self.input, self.output)):
            raise ValueError(f"A price is two amounts of at least 0, not {self.input!r} and {self.output!r}.")

    def of(self, usage: RequestUsage) -> Decimal:
        rates = Decimal(str(self.input)), Decimal(str(self.output))
        return (usage.input_tokens * rates[0] + usage.output_tokens * rates[1]) / 1_000_000


def cost(response: ModelResponse, price: Price | None) -> Decimal | None:
    """By the given price, else as the provider reported it, else by Pydantic AI's list. None: unknown."""
    if price:
        return price.of(response.usage)
    if response.usage.cost is not None:
        return response.usage.cost
    try:
        return response.cost().total_price
    except (LookupError, ValueError):
        return None


def quote(model: Model, usage: RequestUsage, price: Price | None) -> Decimal | None:
    """The most that `usage` would cost, whichever of a chain of models answers. None: unknown."""
    if isinstance(model, FallbackModel):
        quotes = [quote(member, usage, price) for member in model.models]
        return None if None in quotes else max(each or Decimal() for each in quotes)
    likely = ModelResponse(
        [], usage=usage, model_name=model.model_name, provider_name=model.system, provider_url=model.base_url
    )
    return cost(likely, price)
