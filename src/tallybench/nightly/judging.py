"""Accept baselines, and judge a fresh run against them."""

from pathlib import Path
from typing import Any

from tallybench import guards
from tallybench.generation.refill import remember_servers
from tallybench.nightly import baselines, gate
from tallybench.nightly.attempts import Attempts, attempt, exclusively
from tallybench.nightly.changes import changes
from tallybench.parsers import Parser
from tallybench.scoring.run import StoredRun
from tallybench.scoring.scores import read_scores
from tallybench.scoring.second_look import look_again
from tallybench.settings import Settings
from tallybench.statistics.table import Table
from tallybench.types import TallyError


def _read(run: StoredRun, parser: Parser | None = None) -> gate.Night:
    scores = look_again(run, [parser])[0][0].scores if parser else read_scores(run)
    table, points = Table(run, scores.as_drawn()), {}
    for figure, group in zip(table.figures, table.groups.values(), strict=True):
        if not figure.variant:
            costs = {axis: group[axis].to_numpy() for axis in gate.AXES}
            failures = group["failure_rate"].to_numpy()
            points[figure.name] = gate.Drawn(
                figure.arm, figure.right, costs, failures, figure.greedy
            )
    return gate.Night(points, run.folder.read_summary().guards)


def _sensitivity(nights: list[gate.Night], figures: list[str]) -> dict[str, Any]:
    return {f: gate.smallest_drop(*(night.points[f] for night in nights)) for f in figures}


def accept(settings: Settings, starter: Path) -> dict[str, Any]:
    baselines.check_replaceable()
    with exclusively(settings, "accept", attempt) as attempts:
        attempts.prepare(starter)
        for _ in range(2):
            guards.enforce(attempts.fresh().folder.read_summary().guards)
            attempts.keep_pools_of(attempts.runs[0])
        baselines.store_baselines([run.folder for run in attempts.runs])
        nights = list(map(_read, attempts.runs))
    figures = gate.gated_figures(nights[0], nights)
    return {
        "runs": [run.folder.read_manifest()["id"] for run in attempts.runs],
        "accuracies": {
            f: [float(night.points[f].right.mean()) for night in nights] for f in figures
        },
        "smallest_drop": _sensitivity(nights, figures),
    }


def judge_tonight(attempts: Attempts, starter: Path) -> dict[str, Any]:
    accepted = baselines.open_baselines()
    remember_servers(attempts.settings, [run.folder for run in accepted])
    attempts.prepare(starter)
    attempts.keep_pools_of(accepted[0])
    settings = attempts.settings
    if attempts.frozen.slice_hash() != accepted[0].folder.inputs.slice_hash():
        raise TallyError(
            "Tonight's questions are not the baselines'. Restore the settings under `data`, or run "
            "`tallybench nightly accept` again."
        )
    run, past = attempts.fresh(), list(map(_read, accepted))
    night = _read(run)
    if not (figures := gate.gated_figures(night, past)):
        raise TallyError(
            "The baselines have none of tonight's arms at the same budget. Restore `arms`, or run "
            "`tallybench nightly accept` again."
        )
    checks = gate.judge_night(
        night, past, lambda arms: _read(attempts.fresh(arms)), settings.nightly
    )
    changed = list(changes(accepted[0], run))
    effects = {}
    if any(change["what"] == "parser" for change in changed):
        rescored = _read(accepted[0], run.own_parser())
        effects = _parser_effects(night, past[0], rescored, figures, run)
    return {
        "outcome": "regression" if any(check["failed"] for check in checks) else "pass",
        "questions": len(attempts.frozen.read_gold()),
        "baselines": [stored.folder.read_manifest()["id"] for stored in accepted],
        "checks": checks,
        "changes": changed,
        "parser_effects": effects,
        "smallest_drop": _sensitivity(past, figures),
        "not_gated": sorted(settings.arms.keys() - {night.points[f].arm for f in figures}),
    }


def _parser_effects(
    night: gate.Night,
    baseline: gate.Night,
    rescored: gate.Night,
    figures: list[str],
    run: StoredRun,
) -> dict[str, Any]:
    """The baseline's own texts under tonight's parser split each change in two."""
    return {
        figure: {
            "parser": gate.accuracy_check(rescored.points[figure], baseline.points[figure]),
            "rest": gate.accuracy_check(night.points[figure], rescored.points[figure]),
            "search_held_fixed": night.points[figure].arm in run.generation["consulted_parser"],
        }
        for figure in figures
    }
