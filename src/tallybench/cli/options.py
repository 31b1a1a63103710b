"""Options and output that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from tallybench.parsers import Parser

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Run = Annotated[
    str | None,
    typer.Option(help="An MLflow run id, a git revision, a bundle or a run folder, not results/."),
]
RunArms = Annotated[
    bool, typer.Option("--run-arms", help="Execute the user-written arms stored with the run.")
]
PARSER_HELP = "A parser file, or default, strict or last-number."
OneParser = Annotated[str | None, typer.Option("--parser", help=PARSER_HELP)]


def emit(result: Any, as_json: bool, display: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(result, indent=1))
    else:
        display(result)


def load_parser(name: str | None) -> "Parser":
    """With no name: the workspace's parser, or outside a workspace the default one."""
    from tallybench import shipped
    from tallybench.parsers import Parser
    from tallybench.types import TallyError

    if name is None and Path("params.yaml").is_file():
        from tallybench.settings import load_settings

        name = load_settings().parser
    name = name or "default"
    for path in (Path(name), Path(f"data/parsers/{name}.py"), shipped.parser_files().get(name)):
        if path and path.is_file():
            return Parser.load(path, name)
    raise TallyError(f"There is no parser '{name}'. {PARSER_HELP}")
