"""Rows in GSM8K's format: `question`, and an `answer` that is a number or ends in `#### number`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tallybench.files import read_json_lines
from tallybench.numbers import canonical
from tallybench.types import TallyError


@dataclass(frozen=True)
class Problem:
    id: str
    question: str
    gold: str


def read_gold(answer: object) -> str | None:
    return canonical(str(answer).rpartition("####")[2])


def _rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if path.suffix.lower() != ".parquet":
        return read_json_lines(path)
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return enumerate(pq.ParquetFile(path).read().to_pylist(), 1)
    except pa.ArrowException as error:
        raise TallyError(f"{path} is not a readable Parquet file: {error}") from error


def read_problems(path: Path, id_prefix: str) -> list[Problem]:
    problems: dict[str, Problem] = {}
    for index, (line, written) in enumerate(_rows(path)):
        row = {key.strip().lower(): value for key, value in written.items()}
        question, gold = row.get("question"), read_gold(row.get("answer"))
        identifier = str(row.get("id", f"{id_prefix}-{index}"))
        if not isinstance(question, str) or not question.strip():
            raise TallyError(f"{path}, line {line}: no 'question'.")
        if gold is None:
            raise TallyError(f"{path}, line {line}: 'answer' must be a number or end in '#### 18'.")
        if identifier in problems:
            raise TallyError(f"{path}, line {line}: the id {identifier!r} is used twice.")
        problems[identifier] = Problem(identifier, question.strip(), gold)
    if not problems:
        raise TallyError(f"{path} has no questions.")
    return list(problems.values())
