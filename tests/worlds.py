"""Simulated runs whose truth is known, for the tests and the table in docs/statistics.md.

Four arms stand beside a pool of 16. Each is Self-Consistency in disguise: it draws samples of its
own and lies exactly on the true baseline, so any `better` or `worse` about it is false.
"""

from collections import Counter
from functools import cache

import numpy as np
from scipy.stats import beta

from tallybench.generation.sizing import looks_at
from tallybench.scoring.votes import independent_curve, majority_curve
from tallybench.statistics.advice import Adviser
from tallybench.statistics.envelope import Envelope
from tallybench.statistics.figures import Field, Figure, every_vote
from tallybench.statistics.intervals import accuracy_interval
from tallybench.statistics.verdicts import Rules, headline_pairings, settle

AXIS, POOL = "output_tokens", 16
PRICES = (1, 3, 5.5, 9)  # of the four arms, in samples
_KINDS = 40  # of question, from the hardest to the easiest
_WRONG = np.array([0.4, 0.3, 0.2, 0.1])  # how the wrong answers split


def figure(arm, right, cost, budget=1, **traits):
    right = np.array(right, float)
    return Figure(arm, "", budget, right, {AXIS: np.zeros(len(right)) + cost}, **traits)


def votes_of(curves, lengths):
    """`curves` is [question, k - 1], and `lengths` is the mean cost of a sample."""
    size = curves.shape[1]
    one, whole = (
        figure("sc", curves[:, 0], lengths),
        figure("sc", curves[:, -1], size * lengths, size),
    )
    return every_vote(one, whole, curves)


@cache
def _pool_curve(right, *wrong):
    pool = ["0"] * right + [str(n) for n, count in enumerate(wrong, 1) for _ in range(count)]
    return majority_curve(pool, {"0"})


class World:
    def __init__(self, accuracy):
        """`accuracy` is that of one sample. Harder questions get longer answers."""
        ease = beta.ppf((np.arange(_KINDS) + 0.5) / _KINDS, 2 * accuracy, 2 * (1 - accuracy))
        self.chances = np.column_stack([ease, np.outer(1 - ease, _WRONG)])
        self.lengths = 100 * (2 - ease)
        curves = np.array([independent_curve(row, POOL) for row in self.chances]).clip(0, 1)
        baseline = Envelope(votes_of(curves, self.lengths), AXIS)
        self.arms = [baseline.at(price * self.lengths.mean()).right for price in PRICES]
        self.gaps = [(curves[:, -1] - curves[:, 0]).mean(), *[0] * len(PRICES)]

    def draw(self, rng, questions, repeats):
        """Returns a function that gives the run's field on its first so many questions."""
        kinds = rng.integers(_KINDS, size=questions).repeat(repeats)

        def mean(values):
            return values.reshape(questions, repeats, *values.shape[1:]).mean(1)

        def spent(samples):
            return mean(self.lengths[kinds] * rng.gamma(4 * samples, 1 / 4, len(kinds)))

        counts = rng.multinomial(POOL, self.chances[kinds])
        counts[:, 1:].sort(1)
        _, first, places = np.unique(counts @ (POOL + 1) ** np.arange(5), True, True)
        curves = mean(np.array([_pool_curve(*row) for row in counts[first].tolist()])[places])
        lengths = spent(POOL) / POOL
        arms = [
            (f"arm{price}", mean(rng.random(len(kinds)) < chance[kinds]), spent(price))
            for price, chance in zip(PRICES, self.arms, strict=True)
        ]

        def field(size):
            votes = votes_of(curves[:size], lengths[:size])
            return Field([figure(name, r[:size], cost[:size]) for name, r, cost in arms], votes)

        return field

    def run(self, rng, questions, repeats):
        """What went wrong in one run. `questions` may be "auto", which has 1,319 to draw on."""
        looks = looks_at(1319) if questions == "auto" else []
        rules, sizes = Rules([AXIS], looks=looks), looks or [questions]
        field_at = self.draw(rng, sizes[-1], repeats)
        for size in sizes:
            headline = settle(headline_pairings(field := field_at(size), AXIS), rules)
            if all(found.settled for found in headline):
                break
        pairs = list(zip(headline, self.gaps, strict=True))
        wrong = (v.verdict == "better" and gap <= 0 for v, gap in pairs)
        wrong_way = (v.verdict == "worse" and gap >= 0 for v, gap in pairs)
        adviser = Adviser(field, headline[1:], rules, AXIS)
        limits = [None, *(arm.mean_costs[AXIS] for arm in field.figures[1:])]
        intervals = [accuracy_interval(arm.right) for arm in field.figures]
        return {
            "false": any(wrong) or any(wrong_way),
            "covered": all(v.low - 1e-9 <= gap <= v.high + 1e-9 for v, gap in pairs),
            "accuracy_covered": np.mean(
                [
                    low <= a.mean() <= high
                    for a, (low, high) in zip(self.arms, intervals, strict=True)
                ]
            ),
            "misadvised": any(adviser.within(limit).arm != "sc" for limit in limits),
            "half_width": np.mean([v.high - v.low for v in headline]) / 2,
            "widest": max(v.high - v.low for v in headline) / 2,
            "questions": size,
        }


def simulate(accuracy, questions, repeats, runs, seed=0):
    """The means of what `World.run` returns."""
    world, rng, totals = World(accuracy), np.random.default_rng(seed), Counter()
    for _ in range(runs):
        totals.update({name: float(x) for name, x in world.run(rng, questions, repeats).items()})
    return {name: total / runs for name, total in totals.items()}
