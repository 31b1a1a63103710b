"""Self-Consistency (Wang et al., 2023): a vote among the first k samples of one pool."""

import asyncio
from collections.abc import Iterator
from typing import Self

from pydantic import Field, PositiveInt, model_validator

from tallybench.arms.base import ArmOptions, calls_of
from tallybench.arms.vote import plurality
from tallybench.types import Answers, Decision, Model, Question, Trace

LARGEST_POOL = 1024  # exact maj@k counts subsets, and past this their number overflows a float
_USUAL_BUDGETS = (1, 3, *(5 * 2**doublings for doublings in range(12)))


class Options(ArmOptions):
    samples: PositiveInt = Field(default=40, le=LARGEST_POOL)
    budgets: tuple[PositiveInt, ...] | None = None

    @model_validator(mode="after")
    def _budgets_fit(self) -> Self:
        if self.budgets and max(self.budgets) > self.samples:
            raise ValueError(f"a budget of {max(self.budgets)} needs that many samples")
        return self

    @property
    def pool(self) -> int:
        return self.samples


async def search(question: Question, model: Model, options: Options) -> Trace:
    return await asyncio.gather(*map(model.sample, range(options.samples)))


def decide(trace: Trace, answers: Answers, options: Options) -> Iterator[Decision]:
    pool = calls_of(trace, "sample")
    smaller = {k for k in options.budgets or _USUAL_BUDGETS if k < options.samples}
    for k in (*sorted(smaller), options.samples):
        yield plurality(k, pool[:k], answers)
