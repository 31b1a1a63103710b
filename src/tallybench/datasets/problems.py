"""Questions with their gold answers, from a table."""

from dataclasses import dataclass
from pathlib import Path

from tallybench.datasets.tables import read_rows
from tallybench.types import TallyError


@dataclass(frozen=True)
class Problem:
    id: str
    question: str
    gold: str


def read_problems(path: Path, id_prefix: str) -> list[Problem]:
    problems: dict[str, Problem] = {}
    for index, row in enumerate(read_rows(path, ("question", "input"))):
        question, answer = row.get("question", "input"), row.get("answer", "gold", "target")
        if not isinstance(question, str) or not question.strip() or answer is None:
            raise TallyError(f"{row.place}: expected a 'question' and an 'answer'.")
        # SVAMP keeps the facts apart, and the question alone cannot be answered.
        question = f"{str(row.get('body') or '').strip()} {question.strip()}".lstrip()
        identifier = str(row.values.get("id", f"{id_prefix}-{index}")).strip()
        if identifier in problems:
            raise TallyError(f"{row.place}: the id {identifier!r} is used twice.")
        problems[identifier] = Problem(identifier, question, row.gold(answer))
    return list(problems.values())
