"""Intervals and tests. The unit is the question, and intervals are 95%."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, betaincinv

Vector = NDArray[np.float64]
Interval = tuple[float, float]
ALPHA = 0.05
BOOTSTRAP_FROM = 100  # questions; with fewer, the exact methods are used
_RESAMPLES = 10_000


def clopper_pearson(successes: float, trials: int, alpha: float = ALPHA) -> Interval:
    failures = trials - successes
    low = betaincinv(successes, failures + 1, alpha / 2) if successes > 0 else 0
    high = betaincinv(successes + 1, failures, 1 - alpha / 2) if failures > 0 else 1
    return float(low), float(high)


@lru_cache(maxsize=1)
def resamples(questions: int) -> Vector:
    """Each question's weight in each resample. Seeded, so that all arms share them."""
    uniform = np.full(questions, 1 / questions)
    return np.random.default_rng(0).multinomial(questions, uniform, _RESAMPLES) / questions


def percentile_interval(estimates: Vector) -> Interval:
    low, high = np.quantile(estimates, [ALPHA / 2, 1 - ALPHA / 2])
    return round(float(low), 12), round(float(high), 12)


def accuracy_interval(scores: Vector) -> Interval:
    """`scores`: each question's share of right answers over the repeats."""
    if len(scores) >= BOOTSTRAP_FROM:
        low, high = percentile_interval(resamples(len(scores)) @ scores)
        if 0 < low < high < 1:
            return low, high
    return clopper_pearson(float(scores.sum()), len(scores))


def mcnemar(wins: int, losses: int, questions: int) -> tuple[float, Interval]:
    """The exact p-value, and an interval for the difference in accuracy."""
    p = min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    won, lost = (clopper_pearson(count, questions, ALPHA / 2) for count in (wins, losses))
    return p, (won[0] - lost[1], won[1] - lost[0])


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted: list[float] = np.minimum(1, np.maximum.accumulate(scaled))[order.argsort()].tolist()
    return adjusted
