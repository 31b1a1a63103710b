"""A run as pandas data frames, for notebooks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from tallybench.audit.locate import open_run
from tallybench.store.completions import ARRAYS
from tallybench.store.tables import open_table


@dataclass(frozen=True, repr=False)
class Results:
    summary: dict[str, Any]
    rows: pd.DataFrame
    verdicts: pd.DataFrame
    questions: pd.DataFrame
    decisions: pd.DataFrame
    answers: pd.DataFrame
    calls: pd.DataFrame
    traces: pd.DataFrame


def _frame(path: Path) -> pd.DataFrame:
    file = open_table(path)
    return file.read([name for name in file.schema_arrow.names if name not in ARRAYS]).to_pandas()


def load(run: str | Path | None = None) -> Results:
    """The current results, or whatever `--run` takes. Every file is checked against its hash."""
    with open_run(None if run is None else str(run)) as folder:
        folder.verify()
        summary, gold = folder.read_summary(), folder.inputs.read_gold()
        questions = [(q.id, q.text, gold[q.id]) for q in folder.inputs.read_questions()]
        decisions = _frame(folder.decisions)
        return Results(
            summary,
            pd.json_normalize(summary["rows"]),
            pd.json_normalize(summary["verdicts"]),
            pd.DataFrame(questions, columns=["question", "text", "gold"]),
            decisions.assign(right=decisions["answer"] == decisions["question"].map(gold)),
            _frame(folder.answers),
            _frame(folder.calls),
            _frame(folder.traces),
        )
