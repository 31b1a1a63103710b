"""Commands for regression runs."""

from typing import Any

import typer

from tallybench.cli.options import Json, emit

app = typer.Typer(
    no_args_is_help=True, help="Check that no method has become worse than in two accepted runs."
)
EXIT_CODES = {"pass": 0, "could not run": 1, "regression": 3}  # a crash exits with 1 as well


def _print_lines(lines: Any) -> None:
    from tallybench.report.terminal import say

    say("\n".join(lines))


@app.command()
def run(as_json: Json = False) -> None:
    """Generate afresh and check. It exits with 0 on a pass, 3 on a regression, and else 1."""
    from tallybench.nightly import report_of
    from tallybench.pipeline.orchestration import load_flows
    from tallybench.report.nights import night_lines

    report = report_of(lambda: load_flows("nightly")["run_now"]())
    emit(report, as_json, lambda _: _print_lines(night_lines(report)))
    raise typer.Exit(EXIT_CODES[report["outcome"]])


@app.command()
def accept(as_json: Json = False) -> None:
    """Make two baseline runs from the current settings, and add them to DVC."""
    from tallybench import nightly
    from tallybench.project.staleness import STARTER
    from tallybench.report.nights import accepted_lines
    from tallybench.settings import load_settings

    accepted = nightly.accept(load_settings(), STARTER)
    emit(accepted, as_json, lambda _: _print_lines(accepted_lines(accepted)))


@app.command()
def serve() -> None:
    """Run the check on the schedule in params.yaml, until stopped."""
    from tallybench.nightly.baselines import open_baselines
    from tallybench.pipeline.orchestration import load_flows

    open_baselines()  # better now than at two in the morning
    load_flows("nightly", scheduling=True)["serve"]()
