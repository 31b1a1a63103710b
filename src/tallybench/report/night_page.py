"""The page of a night: what failed and what changed, with links to its runs' own reports."""

from collections.abc import Sequence
from pathlib import Path

from tallybench.files import write_bytes
from tallybench.report.nights import night_lines, night_title
from tallybench.report.page import write_page
from tallybench.report.rendering import render_page
from tallybench.report.wording import today
from tallybench.store.run import RunFolder
from tallybench.store.summary import Record


def write_night_page(report: Record, runs: Sequence[RunFolder], path: Path) -> None:
    for run in runs:
        write_page(run)
    page = render_page(
        "night.html",
        {},
        (),
        title=night_title(report),
        date=today(),
        lines=list(night_lines(report))[1:],
        reports=[run.page.relative_to(path.parent).as_posix() for run in runs],
    )
    write_bytes(path, page.encode(errors="backslashreplace"))
