"""A night: generate afresh, judge against the baselines, and record. Nothing in results/ moves."""

import asyncio
import secrets
import shutil
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tallybench import guards
from tallybench.errors import first_cause
from tallybench.evaluation.reading import read_run
from tallybench.evaluation.stored import StoredRun
from tallybench.parsers import Parser
from tallybench.pipeline import score
from tallybench.pipeline.freeze import freeze_all
from tallybench.pipeline.generate import generating
from tallybench.pipeline.pin import write_pin
from tallybench.regression import baselines, gate, record
from tallybench.regression.changes import changes
from tallybench.report.nights import night_lines
from tallybench.settings import Settings, load_settings
from tallybench.store.formats import write_record
from tallybench.store.run import Inputs, RunFolder
from tallybench.types import TallyError

Attempt = Callable[[Settings, Inputs, Path], StoredRun]


class FailedNight(Exception):
    """Ends the flow, so that Prefect shows the night as failed."""

    def __init__(self, report: dict[str, Any]):
        super().__init__(report["outcome"])
        self.report = report


def attempt(settings: Settings, frozen: Inputs, folder: Path) -> StoredRun:
    """One scored run, with a cache of its own that starts empty. Failed guards are recorded."""
    results, apart = RunFolder(folder / "run"), settings.model_copy(update={"state": str(folder)})

    async def generate() -> None:
        async with generating(apart, frozen, results) as generation:
            await generation.run(generation.run_arm, check_early=False)

    with redirect_stdout(sys.stderr):
        asyncio.run(generate())
    apart.cache_path.unlink()
    run = score.collect(settings, frozen, results)
    for step in (score.parse, score.record_guards, score.aggregate, score.evaluate):
        step(run)
    return run


@dataclass
class _Bench:
    settings: Settings
    folder: Path
    make: Attempt
    runs: list[StoredRun] = field(default_factory=list)

    @property
    def frozen(self) -> Inputs:
        return Inputs(self.folder / "frozen")

    def prepare(self, starter: Path) -> None:
        freeze_all(self.settings, starter, self.frozen)
        write_pin(self.settings, self.frozen)

    def fresh(self, arms: set[str] | None = None) -> StoredRun:
        chosen = {name: o for name, o in self.settings.arms.items() if arms is None or name in arms}
        changed = {"seed": secrets.randbelow(2**31), "repeats": 1, "arms": chosen}
        folder = self.folder / f"attempt-{len(self.runs) + 1}"
        self.runs.append(self.make(self.settings.model_copy(update=changed), self.frozen, folder))
        return self.runs[-1]


@contextmanager
def _alone(settings: Settings, name: str, make: Attempt) -> Iterator[_Bench]:
    """The folder holds the last night's files until the next one starts."""
    folder = settings.state_folder / "nightly" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.with_name("lock")).acquire(timeout=0)
    except Timeout:
        raise TallyError("Another nightly command is running in this workspace.") from None
    with lock:
        shutil.rmtree(folder, ignore_errors=True)
        yield _Bench(settings, folder, make)


def _read(run: StoredRun, parser: Parser | None = None) -> gate.Night:
    summary = run.folder.read_summary()
    reading = read_run(run, summary["parser"], [parser] if parser else [])[-1]
    return gate.Night({point.figure: point for point in reading.points}, summary["guards"])


def _sensitivity(
    runs: list[StoredRun], nights: list[gate.Night], figures: list[str]
) -> dict[str, Any]:
    greedy = {arm.name for arm in runs[0].arms if arm.method == "greedy"}
    pairs = {figure: [night.points[figure] for night in nights] for figure in figures}
    return {f: gate.smallest_drop(a, b, a.arm not in greedy) for f, (a, b) in pairs.items()}


def accept(settings: Settings, starter: Path) -> dict[str, Any]:
    baselines.check_replaceable()
    with _alone(settings, "accept", attempt) as bench:
        bench.prepare(starter)
        for _ in range(2):
            guards.enforce(bench.fresh().folder.read_summary()["guards"])
        baselines.store_baselines([run.folder for run in bench.runs])
        nights = list(map(_read, bench.runs))
    figures = gate.gated_figures(nights[0], nights)
    return {
        "runs": [run.folder.read_manifest()["id"] for run in bench.runs],
        "accuracies": {
            f: [float(night.points[f].right.mean()) for night in nights] for f in figures
        },
        "smallest_drop": _sensitivity(bench.runs, nights, figures),
    }


def _judge(bench: _Bench, starter: Path) -> dict[str, Any]:
    accepted, settings = baselines.open_baselines(), bench.settings
    bench.prepare(starter)
    if bench.frozen.slice_hash() != accepted[0].folder.inputs.slice_hash():
        raise TallyError("The questions are not the baselines': restore `data`, or accept again.")
    run, past = bench.fresh(), list(map(_read, accepted))
    night = _read(run)
    if not (figures := gate.gated_figures(night, past)):
        raise TallyError("No arm and budget is in the baselines: restore `arms`, or accept again.")
    checks = gate.judge_night(night, past, lambda arms: _read(bench.fresh(arms)), settings.nightly)
    changed = list(changes(accepted[0], run))
    reparsed = any(change["what"] == "parser" for change in changed)
    rescored = _read(accepted[0], Parser.load(bench.frozen.parser)) if reparsed else None
    return {
        "outcome": "regression" if any(check["failed"] for check in checks) else "pass",
        "questions": len(bench.frozen.read_gold()),
        "baselines": [stored.folder.read_manifest()["id"] for stored in accepted],
        "checks": checks,
        "changes": changed,
        "parser_effects": _parser_effects(night, past[0], rescored, figures, run)
        if rescored
        else {},
        "smallest_drop": _sensitivity(accepted, past, figures),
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


def _blank_report() -> dict[str, Any]:
    return {"outcome": "could not run", "checks": [], "errors": []}


@contextmanager
def _noting_errors(report: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except Exception as raised:
        if not isinstance(error := first_cause(raised), TallyError | OSError):
            traceback.print_exc()
        report["errors"].append(str(error) or repr(error))
        if report["outcome"] == "pass":  # a pass that nobody can look up is not one
            report["outcome"] = "could not run"


def _announced(report: dict[str, Any]) -> dict[str, Any]:
    if report["outcome"] != "pass":
        with _noting_errors(report):
            record.call_webhook(report, "\n".join(night_lines(report)))
    return report


def run_night(params: Path, starter: Path, make: Attempt = attempt) -> dict[str, Any]:
    """Never raises: whatever goes wrong, somebody has to hear of it."""
    report = _blank_report()
    with _noting_errors(report), _alone(load_settings(params), "last", make) as bench:
        with _noting_errors(report):
            report |= _judge(bench, starter)
        with _noting_errors(report):
            record.log_night(
                report, [run.folder for run in bench.runs], bench.settings.state_folder
            )
        write_record(bench.folder / "report.json", report)
    return _announced(report)


def report_of(flow: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Also when the flow never starts, as with bad settings or a Prefect server that is down."""
    with _noting_errors(report := _blank_report()):
        try:
            return flow()
        except FailedNight as failed:
            return failed.report
    return _announced(report)
