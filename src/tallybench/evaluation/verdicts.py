"""Each arm and budget against Self-Consistency at the same measured cost, paired by question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tallybench.arms import calls_of
from tallybench.arms.vote import winner
from tallybench.evaluation import statistics
from tallybench.evaluation.majority import majority_curve
from tallybench.evaluation.outcomes import Searches, search_id
from tallybench.evaluation.rows import Point
from tallybench.evaluation.statistics import Vector
from tallybench.store.scores import ParsedRun

AXES = ("output_tokens", "total_tokens")
Pool = Sequence[str | None]


@dataclass(frozen=True)
class Baseline:
    arm: str
    gold: Sequence[str]
    pools: Sequence[Sequence[Pool]]  # [question][repeat]
    costs: Mapping[str, Vector]  # by axis: [question, repeat, sample]

    @cached_property
    def curves(self) -> Vector:
        """[question, k - 1], averaged over the repeats."""
        by_question = zip(self.pools, self.gold, strict=True)
        curves = [[majority_curve(pool, gold) for pool in pools] for pools, gold in by_question]
        return np.array(curves).mean(1)  # type: ignore[no-any-return]

    @cached_property
    def resampled_curves(self) -> Vector:
        return statistics.resamples(len(self.gold)) @ self.curves


def gather_baseline(
    searches: Searches, answers: ParsedRun, arm: str, gold: Mapping[str, str]
) -> Baseline:
    pools: dict[str, list[Pool]] = {}
    tokens: dict[str, list[list[tuple[int | None, int | None]]]] = {}
    for of_question in searches:
        for search in (search for search in of_question if search.arm == arm):
            samples, parsed = calls_of(search.trace, "sample"), answers[search_id(search)]
            pools.setdefault(search.question, []).append([parsed[s.name].value for s in samples])
            counts = [(s.completion.prompt_tokens, s.completion.output_tokens) for s in samples]
            tokens.setdefault(search.question, []).append(counts)
    both = np.array([tokens[question] for question in gold], dtype=float)
    costs = {"output_tokens": both[..., 1], "total_tokens": both.sum(-1)}
    return Baseline(arm, list(gold.values()), [pools[question] for question in gold], costs)


def judge(points: Sequence[Point], baseline: Baseline) -> list[dict[str, Any]]:
    """The family for Holm's correction is every comparison that has a match, on both axes."""
    verdicts: list[dict[str, Any]] = [
        {"arm": point.label, "budget": point.budget, "axis": axis, "against": baseline.arm}
        | (_compare(point, baseline, axis) or {"verdict": "no match"})
        for point in points
        if point.label != baseline.arm
        for axis in AXES
    ]
    tested = [verdict for verdict in verdicts if verdict.get("p") is not None]
    for verdict, p in zip(tested, statistics.holm([v["p"] for v in tested]), strict=True):
        verdict["p_adjusted"] = p
        if p <= statistics.ALPHA:
            verdict["verdict"] = "better" if verdict["difference"] > 0 else "worse"
    return verdicts


def _compare(point: Point, baseline: Baseline, axis: str) -> dict[str, Any] | None:
    if np.isnan(point.costs[axis]).any() or not baseline.costs[axis].mean() > 0:
        return None
    if len(point.right) < statistics.BOOTSTRAP_FROM:
        return _exact(point, baseline, axis)
    found = _bootstrap(point, baseline, axis)
    degenerate = found and found["low"] is not None and found["low"] == found["high"]
    return _exact(point, baseline, axis) if degenerate else found


def _exact(point: Point, baseline: Baseline, axis: str) -> dict[str, Any] | None:
    """Repeat 0, against the real vote of the cheapest first k samples that cost no less."""
    affordable = baseline.costs[axis][:, 0].sum(0).cumsum()
    k = int(np.searchsorted(affordable, point.costs[axis][:, 0].sum())) + 1
    if k > len(affordable):
        return None
    votes = zip(baseline.pools, baseline.gold, strict=True)
    gaps = point.right[:, 0] - [winner(pools[0][:k]) == gold for pools, gold in votes]
    p, (low, high) = statistics.mcnemar(int((gaps > 0).sum()), int((gaps < 0).sum()), len(gaps))
    return _finding("exact", k, float(gaps.mean()), low, high, p)


def _bootstrap(point: Point, baseline: Baseline, axis: str) -> dict[str, Any] | None:
    """Against exact maj@k, interpolated to the arm's mean cost anew in each resample."""
    right, cost = point.right.mean(1), point.costs[axis].mean(1)
    sample_cost = baseline.costs[axis].mean((1, 2))
    size, k = baseline.curves.shape[1], float(cost.mean() / sample_cost.mean())
    if not 1 <= k <= size:
        return None
    difference = float(right.mean() - np.interp(k, range(1, size + 1), baseline.curves.mean(0)))

    weights = statistics.resamples(len(right))
    ks = (weights @ cost) / (weights @ sample_cost)
    inside = np.flatnonzero((ks >= 1) & (ks <= size))
    if len(inside) < 0.99 * len(ks):
        return _finding("bootstrap", k, difference, None, None, None)
    below = ks[inside].astype(int)
    part, curves = ks[inside] - below, baseline.resampled_curves
    matched = (1 - part) * curves[inside, below - 1] + part * curves[
        inside, below.clip(0, size - 1)
    ]
    gaps = ((weights @ right)[inside] - matched).round(12)
    p = min(1.0, 2 * (min((gaps <= 0).sum(), (gaps >= 0).sum()) + 1) / (len(gaps) + 1))
    return _finding("bootstrap", k, difference, *statistics.percentile_interval(gaps), float(p))


def _finding(
    test: str, k: float, difference: float, low: float | None, high: float | None, p: float | None
) -> dict[str, Any]:
    measured = {"samples": k, "difference": difference, "low": low, "high": high, "p": p}
    return {"verdict": "unresolved", "test": test, **measured}
