"""The stored samples under other parsers. Nothing is generated and no model is loaded."""

from collections.abc import Sequence
from typing import Any

from tallybench.evaluation.reading import StoredRun
from tallybench.evaluation.sensitivity import contrast
from tallybench.parsers import Parser
from tallybench.store.scores import read_answers


def rescore(run: StoredRun, parsers: Sequence[Parser]) -> dict[str, Any]:
    summary, answers = run.folder.read_summary(), read_answers(run.folder.answers)
    # From the stored answers, so that the run's own parser is not executed.
    first = run.evaluate(summary["parser"], answers, run.decide(answers))
    held_fixed = run.generation["consulted_parser"]
    return {
        "run": summary["run"],
        "parser": first.parser,
        "rows": first.rows,
        "search_held_fixed": held_fixed,
        "arms_left_out": sorted(run.settings.arms.keys() - {arm.name for arm in run.arms}),
        "parsers": [contrast(first, run.reread(parser), held_fixed) for parser in parsers],
    }
