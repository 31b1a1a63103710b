"""Questions with their gold answers, from a table."""

from dataclasses import dataclass, field
from pathlib import Path

from tallybench.datasets.tables import NoHeader, Row, column_name, read_rows
from tallybench.settings import Columns
from tallybench.types import TallyError

_USUAL = {
    "question": ("question", "input", "problem", "prompt", "query"),
    "answer": ("answer", "gold", "target", "final_answer", "solution", "label"),
    "id": ("id", "question_id", "unique_id"),
}


@dataclass(frozen=True)
class Problem:
    id: str
    question: str
    gold: str
    place: str = field(compare=False)  # for errors: the file and line


def read_problems(path: Path, id_prefix: str, columns: Columns | None = None) -> list[Problem]:
    given = {key: name for key, name in (columns or Columns()) if name is not None}
    names = _USUAL | {key: (column_name(name),) for key, name in given.items()}
    try:
        rows = read_rows(path, names["question"], bare_pairs=not given)
    except NoHeader as error:
        raise TallyError(f"{error} Or give its name in data.columns.question.") from None
    present = {name for row in rows for name in row.values}
    for key in (key for key in names if key != "id" or key in given):
        if present.isdisjoint(names[key]):
            raise TallyError(
                f"{rows[0].place}: no column is named {' or '.join(names[key])}. "
                f"Set data.columns.{key} to one of: {', '.join(sorted(present)[:20])}."
            )

    problems: dict[str, Problem] = {}
    for index, row in enumerate(rows):
        identifier = f"{id_prefix}-{index}"
        if not present.isdisjoint(names["id"]):
            identifier = _text(row, names["id"], "id")
        if earlier := problems.get(identifier):
            raise TallyError(
                f"{row.place}: the id {identifier!r} is used twice, first at {earlier.place}."
            )
        question, gold = (
            _text(row, names["question"], "question"),
            _text(row, names["answer"], "answer"),
        )
        if "question" not in given:  # SVAMP keeps the facts apart from the question
            question = f"{str(row.get('body') or '').strip()} {question}".lstrip()
        problems[identifier] = Problem(identifier, question, row.gold(gold), row.place)
    return list(problems.values())


def _text(row: Row, names: tuple[str, ...], what: str) -> str:
    value = row.get(*names)
    if value is None or isinstance(value, list | dict) or not str(value).strip():
        raise TallyError(f"{row.place}: the {what} is empty, or is not plain text.")
    return str(value).strip()
