"""The results table: one row for each arm and budget."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallybench.evaluation.statistics import Vector, accuracy_interval
from tallybench.store.scores import COSTS, Outcome
from tallybench.types import TallyError

_TIMES = ("wall_seconds", "engine_seconds")


@dataclass(frozen=True)
class Point:
    """An arm at a budget. Arrays are [question, repeat], and NaN is not measured."""

    arm: str
    label: str
    budget: int
    right: Vector
    answered: Vector
    costs: Mapping[str, Vector]


def gather_points(
    outcomes: Iterable[Outcome], gold: Mapping[str, str], repeats: int
) -> list[Point]:
    groups: dict[str, dict[int, list[Outcome]]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.label, {}).setdefault(outcome.decision.budget, []).append(outcome)
    return [
        _point(group, gold, repeats)
        for by_budget in groups.values()
        for _, group in sorted(by_budget.items())
    ]


def _point(group: Sequence[Outcome], gold: Mapping[str, str], repeats: int) -> Point:
    first = group[0]
    by_place = {(outcome.question, outcome.repeat): outcome for outcome in group}
    places = [(question, repeat) for question in gold for repeat in range(repeats)]
    if len(group) != len(places) or by_place.keys() != set(places):
        raise TallyError(
            f"{first.label}@{first.decision.budget} has {len(group)} decisions, but needs exactly "
            f"one for each of {len(gold)} questions and {repeats} repeats."
        )
    ordered = [by_place[place] for place in places]

    def grid(values: list[Any]) -> Vector:
        return np.array(values, dtype=float).reshape(len(gold), repeats)

    costs = {name: grid([getattr(outcome.cost, name) for outcome in ordered]) for name in COSTS}
    if len({name for outcome in group for name in outcome.hardware}) > 1:
        costs |= dict.fromkeys(_TIMES, grid([None] * len(places)))
    right = grid([outcome.decision.answer == gold[outcome.question] for outcome in ordered])
    answered = grid([outcome.decision.answer is not None for outcome in ordered])
    return Point(first.arm, first.label, first.decision.budget, right, answered, costs)


def row_of(point: Point) -> dict[str, Any]:
    low, high = accuracy_interval(point.right.mean(1))
    median, slow = np.quantile(point.costs["wall_seconds"], [0.5, 0.95])
    costs = {name: values.mean() for name, values in point.costs.items() if name != "wall_seconds"}
    costs |= {"wall_seconds_p50": median, "wall_seconds_p95": slow}
    return {
        "arm": point.label,
        "budget": point.budget,
        "questions": len(point.right),
        "accuracy": float(point.right.mean()),
        "accuracy_low": low,
        "accuracy_high": high,
        "unanswered": float(1 - point.answered.mean()),
        **{name: None if np.isnan(value) else float(value) for name, value in costs.items()},
    }
