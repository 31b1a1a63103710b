"""Toy models that show when voting and stepping back can pay. No language model is involved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from scipy.special import bdtrc

from tallybench.arms.vote import winner
from tallybench.scoring.votes import independent_curve
from tallybench.statistics.intervals import clopper_pearson
from tallybench.types import TallyError

_MOST_ANSWERS = 12


def simulate_voting(
    chances: Sequence[float], samples: int, trials: int, seed: int
) -> dict[str, Any]:
    """Each sample gives answer i with chances[i], and the first answer is the right one."""
    if not all(0 <= chance <= 1 for chance in chances) or math.fsum(chances) > 1 + 1e-9:
        raise TallyError("The chances must lie between 0 and 1, and add up to at most 1.")
    if not 1 <= len(chances) <= _MOST_ANSWERS:
        raise TallyError(f"Give the chances of 1 to {_MOST_ANSWERS} answers.")
    answers = [*map(str, range(len(chances))), None]
    weights, rng = [*chances, max(0, 1 - math.fsum(chances))], Random(seed)
    budgets = sorted({1, samples, *(k for k in (3, 5, 9, 17, 33, 65, 129) if k < samples)})
    pools = (rng.choices(answers, weights, k=samples) for _ in range(trials))
    wins = np.sum([[winner(pool[:k]) == "0" for k in budgets] for pool in pools], 0).tolist()
    exact = independent_curve(chances, samples)
    rows = [
        {"samples": k, "exact": float(exact[k - 1]), "simulated": won / trials}
        | dict(zip(("low", "high"), clopper_pearson(won, trials), strict=True))
        for k, won in zip(budgets, wins, strict=True)
    ]
    return {"chances": list(chances), "trials": trials, "rows": rows, "curve": exact.tolist()}


@dataclass(frozen=True)
class Chains:
    """A chain is right if all its steps are, each costing 1. A vote needs a strict majority."""

    steps: int
    step_accuracy: float
    drafts: int
    suffixes: int

    def voting(self, samples: int) -> dict[str, float]:
        accuracy = _more_than(samples // 2, samples, self.step_accuracy**self.steps)
        return {"samples": samples, "accuracy": accuracy, "cost": samples * self.steps}

    def stepping_back(self, cuts: Sequence[Sequence[float]]) -> dict[str, float]:
        """`cuts[e][c]`: the chance of keeping c steps of a draft whose first error is step e."""
        p, whole = self.step_accuracy, self.step_accuracy**self.steps
        accuracy, cost = whole**self.drafts, float(self.drafts * self.steps)
        half = (self.drafts + self.suffixes) // 2
        for right in range(self.drafts):
            # One wrong draft's chance is left out here, and comes in by its first error.
            others = whole**right * (1 - whole) ** (self.drafts - right - 1)
            for error, kept in np.ndindex(self.steps, self.steps):
                chance = math.comb(self.drafts, right) * others * p**error * (1 - p)
                chance *= cuts[error][kept]
                repaired = p ** (self.steps - kept) if kept <= error else 0
                accuracy += chance * _more_than(half - right, self.suffixes, repaired)
                cost += chance * self.suffixes * (self.steps - kept)
        return {"accuracy": float(accuracy), "cost": float(cost)}

    def with_locator(self, skill: float) -> dict[str, float]:
        """It finds the first error with this chance, and otherwise cuts anywhere."""
        cuts = skill * np.eye(self.steps) + (1 - skill) / self.steps
        return {"skill": skill, **self.stepping_back(cuts.tolist())}


def _more_than(count: int, trials: int, chance: float) -> float:
    return 1.0 if count < 0 else float(bdtrc(min(count, trials), trials, chance))


def simulate_stepback(chains: Chains, skill: float, samples: int) -> dict[str, Any]:
    """Exact values. Accuracy is linear in the locator's skill."""
    blind, perfect, given = map(chains.with_locator, (0, 1, skill))
    restart = [[1.0] + [0.0] * (chains.steps - 1)] * chains.steps
    voting, gain = chains.voting(samples), perfect["accuracy"] - blind["accuracy"]
    even = (voting["accuracy"] - blind["accuracy"]) / gain if gain > 0 else math.inf
    return {
        "stepback": given,
        "blind_locator": blind,
        "perfect_locator": perfect,
        "restart": chains.stepping_back(restart),
        "sc": voting,
        "cost_matched_sc": chains.voting(round(given["cost"] / chains.steps)),
        "break_even_skill": max(0, even) if even <= 1 else None,
    }
