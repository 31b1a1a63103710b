"""Several runs on the same questions, each against the first."""

from collections.abc import Iterator, Sequence
from typing import Any

from tallybench.evaluation.points import at_full_budget
from tallybench.evaluation.statistics import accuracy_intervals
from tallybench.evaluation.stored import StoredRun
from tallybench.evaluation.verdicts import paired, settle
from tallybench.types import TallyError

Named = tuple[str, StoredRun]


def compare_runs(runs: Sequence[Named], figures: Sequence[str]) -> dict[str, Any]:
    if len(runs) < 2:
        raise TallyError("Name at least two runs. `results` is the current one.")
    summaries = [run.folder.read_summary() for _, run in runs]
    first = summaries[0]
    for (name, _), summary in zip(runs, summaries, strict=True):
        pair = f"{runs[0][0]} and {name}"
        if summary["slice"] != first["slice"]:
            raise TallyError(f"{pair} have different slices: run both with the same `data`.")
        if summary["parser"]["hash"] != first["parser"]["hash"]:
            raise TallyError(f"{pair} have different parsers: run both with the same `parser`.")

    points = [{point.figure: point for point in run.points()} for _, run in runs]
    shared = [point for name, point in points[0].items() if all(name in each for each in points)]
    figures = figures or [
        point.figure for point in at_full_budget(shared) if "/" not in point.label
    ]
    if not figures or any(name not in each for name in figures for each in points):
        listed = ", ".join(point.figure for point in shared) or "none"
        raise TallyError(f"Compare figures that all the runs have: {listed}.")

    compared: list[dict[str, Any]] = []
    for place, ((name, _), summary, own) in enumerate(zip(runs, summaries, points, strict=True)):
        intervals = accuracy_intervals([own[figure].right.mean(1) for figure in figures])
        cells = {
            figure: own[figure].headline()
            | {"accuracy_low": low, "accuracy_high": high}
            | (paired(own[figure].right, points[0][figure].right) if place else {})
            for figure, (low, high) in zip(figures, intervals, strict=True)
        }
        model = summary["models"]["generator"]["name"]
        compared.append({"name": name, "run": summary["run"], "model": model, "figures": cells})
    settle([cell for entry in compared for cell in entry["figures"].values()], first["questions"])
    arms = {points[0][figure].arm for figure in figures}
    return {
        "questions": first["questions"],
        "slice": first["slice"],
        "parser": first["parser"]["hash"],
        "runs": compared,
        "flags": list(_differences([run for _, run in runs], summaries, arms)),
    }


def _differences(
    runs: Sequence[StoredRun], summaries: Sequence[dict[str, Any]], arms: set[str]
) -> Iterator[str]:
    tokenizers = {summary["models"]["generator"].get("tokenizer") for summary in summaries}
    if None in tokenizers or len(tokenizers) > 1:
        known = "are not all known" if None in tokenizers else "differ"
        yield f"The tokenizers {known}, so token counts cannot be compared."
    if len({summary["prompts"] for summary in summaries}) > 1:
        yield "The prompts differ."
    if len({run.settings.decoding for run in runs}) > 1:
        yield "The decoding settings differ."
    for arm in sorted(arms):
        if any(run.settings.arms[arm] != runs[0].settings.arms[arm] for run in runs):
            yield f"The options of {arm} differ."
