"""A night from start to report. Whatever goes wrong ends up in that report."""

import os
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tallybench.errors import first_cause
from tallybench.nightly import record
from tallybench.nightly.attempts import Attempt, attempt, exclusively, own_folder
from tallybench.nightly.judging import judge_tonight
from tallybench.project.staleness import PARAMS
from tallybench.report.night_page import write_night_page
from tallybench.report.nights import night_lines
from tallybench.settings import load_settings, state_folder_in
from tallybench.store.formats import write_record
from tallybench.store.run import RunFolder
from tallybench.types import TallyError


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


def _write_down(report: dict[str, Any], runs: Sequence[RunFolder], folder: Path) -> None:
    with _noting_errors(report):
        write_night_page(report, runs, page := folder / "report.html")
        report["page"] = os.path.relpath(page)
    write_record(folder / "report.json", report)


def _never_started(report: dict[str, Any], params: Path) -> dict[str, Any]:
    """It still gets a page, or the last night's would go on saying that all is well."""
    if params.is_file():
        with suppress(TallyError, OSError), own_folder(state_folder_in(params), "last") as folder:
            _write_down(report, [], folder)
    return _announced(report)


def run_night(params: Path, starter: Path, make: Attempt = attempt) -> dict[str, Any]:
    """Never raises: whatever goes wrong, somebody has to hear of it."""
    with _noting_errors(report := _blank_report()):
        settings = load_settings(params)
    if report["errors"]:
        return _never_started(report, params)
    with _noting_errors(report), exclusively(settings, "last", make) as attempts:
        with _noting_errors(report):
            report |= judge_tonight(attempts, starter)
        runs = [run.folder for run in attempts.runs]
        with _noting_errors(report):
            record.log_night(report, runs, settings.state_folder)
        _write_down(report, runs, attempts.folder)
    return _announced(report)


def report_of(flow: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Also when the flow never starts, as with bad settings or a Prefect server that is down."""
    with _noting_errors(report := _blank_report()):
        return flow()
    return _never_started(report, PARAMS)
