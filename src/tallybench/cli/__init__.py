"""The `tallybench` command. Each command imports what it needs when it runs, to start quickly."""

import typer

from tallybench.cli import cache, methods, nightly, results, samples, workspace
from tallybench.errors import reported

app = typer.Typer(
    help="Compare test-time reasoning methods by accuracy and measured cost. `dvc repro` runs "
    "the comparison; these commands set it up and look into it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (workspace.app, results.app, samples.app, methods.app):
    app.add_typer(commands)
app.add_typer(nightly.app, name="nightly")
app.add_typer(cache.app, name="cache")


def main() -> None:
    with reported():
        app()
