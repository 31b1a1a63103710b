"""The first stages: validate the inputs and freeze them."""

from pathlib import Path

from tallybench.datasets import Problem, load_slice
from tallybench.files import write_bytes
from tallybench.parsers import Parser
from tallybench.prompts import load_prompts
from tallybench.settings import Settings
from tallybench.store.formats import write_record
from tallybench.store.run import Inputs, write_lines
from tallybench.types import TallyError


def unseen_slice(settings: Settings, starter: Path) -> list[Problem]:
    problems, prompts = load_slice(settings.data, starter), load_prompts(Path(settings.prompts))
    if shown := next((problem for problem in problems if prompts.shows(problem.question)), None):
        raise TallyError(f"{shown.place}: this question is also an exemplar in {settings.prompts}.")
    return problems


def freeze_slice(settings: Settings, starter: Path, frozen: Inputs) -> None:
    problems = unseen_slice(settings, starter)
    write_lines(frozen.questions, ({"id": p.id, "question": p.question} for p in problems))
    write_lines(frozen.gold, ({"id": p.id, "gold": p.gold} for p in problems))


def freeze_prompts(pack: Path, frozen: Inputs) -> None:
    write_record(frozen.prompts, load_prompts(pack).model_dump(mode="json"))


def freeze_parser(file: Path, frozen: Inputs) -> None:
    parser = Parser.load(file)
    parser.parse("2 + 3 = 5\nThe answer is 5.", "stop", "a trial text")
    write_bytes(frozen.parser, parser.source)


def freeze_all(settings: Settings, starter: Path, frozen: Inputs) -> None:
    """The stages before `generate`, for a run outside DVC."""
    freeze_slice(settings, starter, frozen)
    freeze_prompts(Path(settings.prompts), frozen)
    freeze_parser(Path(settings.parser), frozen)
