"""How a run is checked, priced and compared."""

from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from tallybench.types import Axis
from tallybench.validation import Section

Rate = Annotated[float, Field(ge=0, le=1)]


class Guards(Section):
    max_parse_failure_rate: Rate = 0.2
    max_truncation_rate: Rate = 0.2


class Verdicts(Section):
    axis: Axis = "output_tokens"
    margin_points: float = Field(default=2, gt=0, lt=100)


class TokenPrices(Section):
    """Money for a million tokens."""

    prompt: NonNegativeFloat
    output: NonNegativeFloat


class Prices(Section):
    generator: TokenPrices | None = None
    discriminator: TokenPrices | None = None
    verifier: TokenPrices | None = None
    engine_hour: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _one_basis(self) -> Self:
        if (self.generator is None) == (self.engine_hour is None):
            raise ValueError("give either 'generator' (token prices) or 'engine_hour'")
        return self


def _check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(f"'{name}' is no time zone, such as UTC or Europe/Paris") from None
    return name


class Nightly(Section):
    cron: str = "0 2 * * *"
    timezone: Annotated[str, AfterValidator(_check_zone)] = "UTC"
    max_token_change: PositiveFloat = 0.25
    max_parse_failure_rise: Rate = 0.05
