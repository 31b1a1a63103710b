"""The results table: one row for each arm and budget."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tallybench.evaluation.points import AXES, Point, Vector, known
from tallybench.evaluation.statistics import accuracy_intervals, t_interval
from tallybench.evaluation.stored import StoredRun

_FEWEST_REPEATS = 3
_DIAGNOSTICS = (
    *("found", "vote_share", "distinct_answers", "wrong_concentration"),
    *("failure_rate", "truncation_rate"),
)


def _mean_of_known(values: Vector) -> float | None:
    measured = values[~np.isnan(values)]
    return float(measured.mean()) if len(measured) else None


def regeneration(accuracies: Vector) -> dict[str, float] | None:
    """How far accuracy on the same questions moves with fresh seeds."""
    if len(accuracies) < _FEWEST_REPEATS:
        return None
    low, high = t_interval(accuracies)
    return {"sd": float(accuracies.std(ddof=1)), "low": max(0, low), "high": min(1, high)}


def gain_per_1k(before: Point | None, point: Point, axis: str) -> float | None:
    """Accuracy gained for each 1,000 tokens more than the arm's previous budget."""
    if before is None or before.label != point.label:
        return None
    spent = point.costs[axis].mean() - before.costs[axis].mean()
    return float(1000 * (point.right.mean() - before.right.mean()) / spent) if spent > 0 else None


def rows_of(points: Sequence[Point], run: StoredRun) -> list[dict[str, Any]]:
    rows = []
    intervals = accuracy_intervals([point.right.mean(1) for point in points]) if points else []
    for before, point, (low, high) in zip([None, *points], points, intervals, strict=False):
        costs = {
            name: values.mean() for name, values in point.costs.items() if name != "wall_seconds"
        }
        median, slow = np.quantile(point.costs["wall_seconds"], [0.5, 0.95])
        costs |= {"wall_seconds_p50": median, "wall_seconds_p95": slow}
        costs |= {f"worst_{axis}": point.costs[axis].max() for axis in AXES}
        arm, measures = run.arm(point.arm), point.measures
        drawn_once = arm is not None and arm.method == "greedy"  # every repeat shares its call
        rows.append(
            {
                "arm": point.label,
                "budget": point.budget,
                **point.headline(),
                "accuracy_low": low,
                "accuracy_high": high,
                "regeneration": None if drawn_once else regeneration(point.right.mean(0)),
                "unanswered": float(1 - measures["answered"].mean()),
                "fallbacks": _mean_of_known(measures["fallback"]),
                "replay": bool((measures["replay"] == 1).any()),
                "model": arm.options.runs_on if arm else "generator",
                **{name: known(value) for name, value in costs.items()},
                "diagnostics": {name: _mean_of_known(measures[name]) for name in _DIAGNOSTICS}
                | {f"gain_per_1k_{axis}": gain_per_1k(before, point, axis) for axis in AXES},
            }
        )
    return rows
