"""The regression gate. `tallybench nightly run` and `serve` start it, with a server at hand."""

import sys
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.schedules import Cron
from prefect.utilities.annotations import quote

from tallybench.errors import printable
from tallybench.pipeline.nightly import FailedNight, attempt, run_night
from tallybench.report.nights import night_lines
from tallybench.settings import load_settings
from tallybench.types import TallyError


@flow(name="nightly")
def nightly(echo: bool = True) -> dict[str, Any]:
    def attempt_as_task(*arguments: Any) -> Any:
        return task(attempt, cache_policy=NO_CACHE)(*map(quote, arguments))  # type: ignore[call-overload]

    report = run_night(Path("params.yaml"), Path("data/starter.jsonl"), attempt_as_task)
    if echo:
        print(printable("\n".join(night_lines(report))), flush=True)
    if report["outcome"] != "pass":
        raise FailedNight(report)
    return report


def serve() -> None:
    when, name = load_settings().nightly, Path.cwd().name
    try:
        schedule = Cron(when.cron, timezone=when.timezone)
    except ValueError as error:
        raise TallyError(f"nightly.cron: {error}") from None
    print(f"Serving nightly/{name} at '{when.cron}' ({when.timezone}).", file=sys.stderr)
    nightly.serve(name, schedule=schedule, limit=1, global_limit=1, print_starting_message=False)
