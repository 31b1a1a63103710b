"""Solutions labelled with their first wrong step, in the form of ProcessBench and MR-GSM8K."""

import json
from dataclasses import dataclass
from pathlib import Path

from tallybench.datasets.tables import Row, read_rows
from tallybench.files import hash_value
from tallybench.numbers import canonical
from tallybench.types import Question, TallyError


@dataclass(frozen=True)
class LabelledSolution:
    question: Question
    steps: list[str]  # joined, they are the solution
    first_error: int | None


def read_solutions(path: Path, size: int | None) -> list[LabelledSolution]:
    """In a seeded order, so that a larger size extends a smaller one."""
    rows = read_rows(path, ("problem", "question"))
    if size and size > len(rows):
        raise TallyError(f"--size is {size}, but {path} has {len(rows)} solutions.")
    solutions = [_solution(row, str(index)) for index, row in enumerate(rows)]
    return sorted(solutions, key=lambda solution: hash_value(solution.question.id))[:size]


def _solution(row: Row, identifier: str) -> LabelledSolution:
    problem, steps = row.get("problem", "question"), row.get("steps")
    if not isinstance(problem, str) or not problem.strip():
        raise TallyError(f"{row.place}: expected a 'problem'.")
    try:
        steps = json.loads(steps) if isinstance(steps, str) else steps  # a spreadsheet's cell
    except ValueError:
        steps = None
    if not (
        isinstance(steps, list) and steps and all(isinstance(s, str) and s.strip() for s in steps)
    ):
        raise TallyError(f"{row.place}: 'steps' must be a JSON list of texts, none of them empty.")
    label = canonical(str(row.get("label")))
    if label is None or label not in map(str, range(-1, len(steps))):
        raise TallyError(
            f"{row.place}: 'label' must be the first wrong step, from 0 to {len(steps) - 1}, "
            "or -1 if none is wrong."
        )
    *earlier, last = (step.strip() for step in steps)
    gap = "\n\n" if any("\n" in step for step in (*earlier, last)) else "\n"
    pieces = [*(step + gap for step in earlier), last]
    error = int(label)
    return LabelledSolution(
        Question(identifier, problem.strip()), pieces, None if error < 0 else error
    )
