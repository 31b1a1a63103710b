"""The stored samples under other parsers. Nothing is generated and no model is loaded."""

from collections.abc import Sequence
from typing import Any

from tallybench.evaluation.reading import read_run
from tallybench.evaluation.sensitivity import contrast
from tallybench.evaluation.stored import StoredRun
from tallybench.parsers import Parser


def rescore(run: StoredRun, parsers: Sequence[Parser]) -> dict[str, Any]:
    summary = run.folder.read_summary()
    first, *others = read_run(run, summary["parser"], parsers)
    held_fixed = run.generation["consulted_parser"]
    return {
        "run": summary["run"],
        "parser": first.parser,
        "rows": first.rows,
        "search_held_fixed": held_fixed,
        "arms_left_out": sorted(run.settings.arms.keys() - {arm.name for arm in run.arms}),
        "parsers": [contrast(first, other, held_fixed) for other in others],
    }
