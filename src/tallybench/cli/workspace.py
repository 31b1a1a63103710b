"""Commands that set a workspace up."""

from pathlib import Path
from typing import Annotated

import typer

from tallybench.cli.options import Json, emit

app = typer.Typer()


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a workspace: a folder with the settings and the pipeline, under git and DVC."""
    from tallybench.project.setup import create_workspace

    create_workspace(folder)
    print(f"Made a workspace in {folder}. Run `dvc repro` there; `dvc exp` needs a commit first.")


@app.command()
def use(preset: Annotated[str, typer.Argument(help="quick, gsm8k-cpu or gsm8k")]) -> None:
    """Write a ready set of settings into params.yaml. A model that you set is kept."""
    from tallybench.project.presets import apply_preset

    kept = apply_preset(preset, Path("params.yaml"))
    print(
        f"params.yaml now has the {preset} preset" + (f", with your model {kept}." if kept else ".")
    )


@app.command("set")
def set_values(changes: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...")]) -> None:
    """Change settings in params.yaml, as in data.size=100. Its comments are kept."""
    from tallybench.project.presets import set_values

    set_values(changes, Path("params.yaml"))
    print(f"params.yaml now has {' and '.join(changes)}.")


@app.command()
def ui(
    browser: Annotated[bool, typer.Option(help="Open each page in a browser.")] = True,
) -> None:
    """Serve the report, the Data Docs, MLflow and Prefect on this machine, until stopped."""
    from tallybench.project.dashboards import serve_dashboards
    from tallybench.settings import load_settings

    serve_dashboards(load_settings(), browser)


@app.command()
def fetch() -> None:
    """Download the data, the models and vLLM, for a run with no network."""
    from tallybench.generation.fetch import fetch_all
    from tallybench.project.staleness import STARTER
    from tallybench.settings import load_settings

    for item in fetch_all(load_settings(), STARTER):
        print(f"Ready: {item}")


@app.command()
def plan(
    prompts: Annotated[
        bool, typer.Option("--prompts", help="Print each prompt as the model will see it.")
    ] = False,
    tokens: Annotated[
        int | None,
        typer.Option(
            min=1, help="Say how best to split so many output tokens between questions and samples."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Estimate what a run will cost and how small a difference it can show, with no model."""
    from tallybench.planning.plan import make_plan
    from tallybench.project.staleness import RESULTS, STARTER
    from tallybench.report.plans import print_plan
    from tallybench.settings import load_settings

    planned = make_plan(load_settings(), STARTER, RESULTS, tokens)
    emit(planned | ({} if prompts else {"prompts": {}}), as_json, print_plan)
