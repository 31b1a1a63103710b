"""Exact maj@k: a vote's chance of being right, over every k-subset and order of a pool."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from tallybench.evaluation.statistics import Vector


def majority_curve(pool: Sequence[str | None], gold: str) -> Vector:
    """For k = 1 to the size of the pool."""
    wrong = Counter(answer for answer in pool if answer not in (gold, None))
    return _curve(len(pool), pool.count(gold), tuple(sorted(wrong.values())))


@cache
def _ways(size: int) -> Vector:
    """C(size, x) for each x: as a polynomial, the ways to draw x from one bucket."""
    ways = np.ones(1)
    for _ in range(size):
        ways = np.convolve(ways, [1, 1])
    return ways


@lru_cache(maxsize=65536)
def _curve(size: int, right: int, wrong: tuple[int, ...]) -> Vector:
    # Gold drawn more often than any rival can be wins whatever else is drawn.
    rival = max(wrong, default=0)
    unrivalled = np.where(np.arange(right + 1) > rival, _ways(right), 0)
    winning = np.convolve(unrivalled, _ways(size - right))
    for votes in range(1, min(right, rival) + 1):
        rivals = [bucket for bucket in wrong if bucket >= votes]
        # ways[t, x]: x others drawn, t of the rivals level with gold and none ahead.
        ways = _ways(size - right - sum(rivals))[None, :]
        for bucket in rivals:
            ties, drawn = ways.shape
            grown = np.zeros((ties + 1, drawn + votes))
            grown[:-1, :-1] = [np.convolve(row, _ways(bucket)[:votes]) for row in ways]
            grown[1:, votes:] += ways * _ways(bucket)[votes]
            ways = grown
        shared = (1 / np.arange(1, len(ways) + 1)) @ ways
        winning[votes : votes + len(shared)] += _ways(right)[votes] * shared
    curve: Vector = (winning / _ways(size))[1:]
    return curve
