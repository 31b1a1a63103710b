"""The regression gate. `tallybench nightly run` and `serve` start it, with a server at hand."""

import sys
from pathlib import Path
from typing import Any

from prefect import State, flow, get_client, runtime, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.schedules import Cron
from prefect.states import Completed, Failed

from tallybench.errors import printable
from tallybench.nightly import attempt, run_night
from tallybench.pipeline.orchestration import plain_name
from tallybench.project.staleness import PARAMS, STARTER
from tallybench.report.artifacts import paragraphs
from tallybench.report.nights import night_lines, night_title
from tallybench.settings import load_settings
from tallybench.types import TallyError

# A second try helps when a server was down for a while, and draws the same samples.
attempt_as_task = task(
    task_run_name="{folder.name}", cache_policy=NO_CACHE, retries=1, retry_delay_seconds=5
)(attempt)
reports: list[dict[str, Any]] = []  # for the command that ran the flow


@flow(name="nightly", flow_run_name="night in progress")
def nightly(echo: bool = True) -> State[Any]:
    reports.append(report := run_night(PARAMS, STARTER, attempt_as_task))
    lines, title = list(night_lines(report)), printable(night_title(report))
    if echo:
        print(printable("\n".join(lines)), flush=True)
    create_markdown_artifact(paragraphs(lines), "night", "The checks, and what changed")
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(runtime.flow_run.id, plain_name(title))
    return Completed(message=title) if report["outcome"] == "pass" else Failed(message=title)


def run_now() -> dict[str, Any]:
    state = nightly(echo=False, return_state=True)
    if not reports:  # the flow failed before the night could say why
        state.result()
    return reports.pop()


def serve() -> None:
    when, name = load_settings().nightly, Path.cwd().name
    try:
        schedule = Cron(when.cron, timezone=when.timezone)
    except ValueError as error:
        raise TallyError(f"nightly.cron: {error}") from None
    print(f"Serving nightly/{name} at '{when.cron}' ({when.timezone}).", file=sys.stderr)
    nightly.serve(name, schedule=schedule, limit=1, global_limit=1, print_starting_message=False)
