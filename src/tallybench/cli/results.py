"""Commands that read a run."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tallybench.cli.options import PARSER_HELP, Json, Run, RunArms, emit, load_parser
from tallybench.types import TallyError

app = typer.Typer()


@app.command()
def show(run: Run = None, as_json: Json = False) -> None:
    """Print the results table and the verdicts."""
    from tallybench.audit.locate import open_run
    from tallybench.report.terminal import print_summary

    with open_run(run) as folder:
        emit(folder.read_summary(), as_json, print_summary)


@app.command()
def audit(
    figure: Annotated[str | None, typer.Argument(metavar="ARM@BUDGET")] = None,
    question: Annotated[str | None, typer.Option(help="Show this question's raw texts.")] = None,
    run: Run = None,
    reparse: Annotated[
        bool, typer.Option("--reparse", help="Execute the stored parser on the raw texts.")
    ] = False,
    source: Annotated[
        bool, typer.Option("--source", help="Print only the parser's exact bytes.")
    ] = False,
    find: Annotated[str | None, typer.Option(help="List past runs with this accuracy.")] = None,
    run_arms: RunArms = False,
    as_json: Json = False,
) -> None:
    """Recompute a figure, and say which parser, data and model produced it."""
    from tallybench.audit.locate import find_figure, open_run
    from tallybench.report import explanations

    if find is not None:
        if not (found := find_figure(find)):
            raise TallyError(f"No run in MLflow reported an accuracy of {find}.")
        return emit(found, as_json, explanations.print_found)
    if figure is None:
        raise TallyError("Name a figure, such as sc@16, or search with --find 81.3.")

    from tallybench.audit.figure import Audit
    from tallybench.evaluation.reading import StoredRun

    with open_run(run) as folder:
        checked = Audit(StoredRun.open(folder, run_arms), figure, reparse)
        if source:
            sys.stdout.buffer.write(folder.inputs.parser.read_bytes())
            return None
        result = checked.overview(folder.read_manifest())
        if question is not None:
            result["question"] = checked.question(question)
    emit(result, as_json, explanations.print_audit)
    if question is not None and not as_json:
        explanations.print_question(result["question"])
    return None


@app.command()
def rescore(
    parser: Annotated[list[str] | None, typer.Option(help=f"{PARSER_HELP} Repeatable.")] = None,
    run: Run = None,
    run_arms: RunArms = False,
    as_json: Json = False,
) -> None:
    """Score the stored samples under other parsers; the three shipped ones by default."""
    from tallybench import shipped
    from tallybench.audit import rescore as rescoring
    from tallybench.audit.locate import open_run
    from tallybench.evaluation.reading import StoredRun
    from tallybench.parsers import Parser
    from tallybench.report.explanations import print_rescore

    parsers = [load_parser(name) for name in parser or ()]
    parsers = parsers or [Parser.load(path, name) for name, path in shipped.parser_files().items()]
    with open_run(run) as folder:
        emit(rescoring.rescore(StoredRun.open(folder, run_arms), parsers), as_json, print_rescore)


@app.command()
def export(
    bundle: Annotated[Path | None, typer.Argument(help="[default: tallybench-RUN.zip]")] = None,
    run: Run = None,
    as_json: Json = False,
) -> None:
    """Write a run as one zip file that can be audited anywhere."""
    from tallybench.audit.bundle import write_bundle
    from tallybench.audit.locate import open_run

    with open_run(run) as folder:
        summary = folder.read_summary()
        bundle = bundle or Path(f"tallybench-{summary['run']}.zip")
        write_bundle(folder, bundle)
    written = {"bundle": str(bundle), "run": summary["run"], "parser": summary["parser"]["hash"]}
    emit(
        written,
        as_json,
        lambda _: print("Wrote {bundle}: run {run}, parser {parser}.".format(**written)),
    )
