"""What another parser would have changed: samples, accuracies, the ranking and the verdicts."""

from collections.abc import Collection
from itertools import combinations
from typing import Any

from tallybench.evaluation.reading import Reading


def contrast(first: Reading, other: Reading, held_fixed: Collection[str]) -> dict[str, Any]:
    """`held_fixed`: arms whose search would have gone otherwise, so nothing is claimed of them."""

    def free(label: str) -> bool:
        return label.partition("/")[0] not in held_fixed

    before = {(v["arm"], v["budget"], v["axis"]): v["verdict"] for v in first.verdicts}
    verdict_flips = [
        {"arm": v["arm"], "budget": v["budget"], "axis": v["axis"], "was": was, "now": v["verdict"]}
        for v in other.verdicts
        if (was := before.get((v["arm"], v["budget"], v["axis"]), v["verdict"])) != v["verdict"]
        and free(v["arm"])
        and free(v["against"])
    ]
    old, new = _at_full_budget(first), _at_full_budget(other)
    ranking_flips = [
        {"was": f"{a} {_order(old[a], old[b])} {b}", "now": f"{a} {_order(new[a], new[b])} {b}"}
        for a, b in combinations([label for label in new if label in old and free(label)], 2)
        if _order(old[a], old[b]) != _order(new[a], new[b])
    ]
    return {
        "parser": other.parser,
        "rows": [
            {key: row[key] for key in ("arm", "budget", "accuracy", "parser")}
            | {"search_held_fixed": not free(row["arm"])}
            for row in other.rows
        ],
        "changed_samples": other.changed_samples,
        "ranking_flips": ranking_flips,
        "verdict_flips": verdict_flips,
    }


def _at_full_budget(reading: Reading) -> dict[str, float]:
    return {row["arm"]: round(row["accuracy"], 12) for row in reading.rows}  # budgets ascend


def _order(a: float, b: float) -> str:
    return ">" if a > b else "<" if a < b else "="
