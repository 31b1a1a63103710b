"""Intervals and tests. The unit is the question, and intervals are 95%."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import bdtr, betaincinv, ndtri, stdtr, stdtrit

from tallybench.evaluation.points import Vector

Interval = tuple[float, float]
ALPHA, POWER = 0.05, 0.8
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


def accuracy_intervals(scores: Sequence[Vector]) -> list[Interval]:
    """Each of `scores` holds every question's share of right answers over the repeats."""
    questions = len(scores[0])
    intervals = [clopper_pearson(float(each.sum()), questions) for each in scores]
    if questions < BOOTSTRAP_FROM:
        return intervals
    resampled = map(percentile_interval, np.array(scores) @ resamples(questions).T)
    pairs = zip(resampled, intervals, strict=True)
    return [(low, high) if 0 < low < high < 1 else exact for (low, high), exact in pairs]


def bootstrap_p(estimate: float, resampled: Vector, questions: int) -> float:
    """Two-sided. Resamples cannot count a far tail, which Holm needs, so a t test bounds it."""
    counted = 2 * min((resampled <= 0).mean(), (resampled >= 0).mean())
    spread = max(float(resampled.std()), 1e-12)
    return min(1.0, max(float(counted), 2 * float(stdtr(questions - 1, -abs(estimate) / spread))))


def t_interval(values: Vector) -> Interval:
    reach = stdtrit(len(values) - 1, 1 - ALPHA / 2) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - reach), float(values.mean() + reach)


def questions_to_resolve(gap: float, variance: float, comparisons: int) -> int:
    """How many give an 80% chance of finding a real gap, at Holm's strictest level."""
    variance = max(variance, abs(gap) * (1 - abs(gap)))  # a gap needs that many disagreements
    # With the continuity correction, without which the exact test falls short.
    reach = (ndtri(1 - ALPHA / 2 / comparisons) + ndtri(POWER)) * np.sqrt(variance)
    corrected = ((reach + np.sqrt(reach**2 + 4 * abs(gap))) / (2 * gap)) ** 2
    unanimous = np.log2(2 * comparisons / ALPHA) / abs(gap)  # the fewest wins that can count
    return int(np.ceil(max(corrected, unanimous)))


def smallest_resolvable(questions: int, disagreement: float, comparisons: int) -> float | None:
    """The least gap, in steps of 0.1 points, that so many questions would probably resolve."""
    gaps = (thousandths / 1000 for thousandths in range(1, 1001))
    needs = ((g, questions_to_resolve(g, disagreement - g**2, comparisons)) for g in gaps)
    return next((gap for gap, needed in needs if needed <= questions), None)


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
