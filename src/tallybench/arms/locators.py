"""Where StepBack cuts a draft."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Literal

from tallybench.arms.steps import step_starts, token_steps
from tallybench.types import Completion

Control = Literal["random", "last", "first"]
Locator = Literal["nll_rise", "min_logprob"] | Control
READS_LOGPROBS = ("nll_rise", "min_logprob")


@dataclass(frozen=True)
class Cut:
    kept: int  # steps
    flagged: bool  # an error is suspected


def step_nlls(draft: Completion) -> list[float]:
    by_step: list[list[float]] = [[] for _ in step_starts(draft.text)]
    for step, logprob in zip(token_steps(draft), draft.logprobs, strict=False):
        by_step[step].append(-logprob)
    means: list[float] = []
    for nlls in by_step:  # one token can swallow a whole step, which then shares its value
        means.append(fmean(nlls) if nlls else means[-1])
    return means


def first_rise(values: Sequence[float], threshold: float) -> Cut:
    for step in range(1, len(values)):
        if values[step] - values[step - 1] > threshold:
            return Cut(step, True)
    return Cut(len(values) - 1, False)


def highest(values: Sequence[float]) -> Cut:
    return Cut(values.index(max(values)), True)


def locate(locator: Locator, draft: Completion, threshold: float, dice: Random) -> Cut:
    steps = len(step_starts(draft.text))
    if not steps or locator == "first":
        return Cut(0, True)
    if locator == "last":
        return Cut(steps - 1, True)
    if locator == "random":
        return Cut(dice.randrange(steps), True)
    nlls = step_nlls(draft)
    return first_rise(nlls, threshold) if locator == "nll_rise" else highest(nlls)
