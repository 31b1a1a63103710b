"""What scoring stores: each parsed answer, and each decision with its cost."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path

import pyarrow as pa

from tallybench.store.tables import read_table, write_table
from tallybench.types import Cost, Decision, Parsed

SearchId = tuple[str, str, int]  # question, arm, repeat
ParsedRun = Mapping[SearchId, Mapping[str, Parsed]]  # then by call name
COSTS = tuple(field.name for field in fields(Cost))

_TEXT, _INT = pa.string(), pa.int64()
_SEARCH = {"question": _TEXT, "arm": _TEXT, "repeat": _INT}
_ANSWERS = pa.schema(
    _SEARCH
    | dict.fromkeys(["call", "answer", "rule", "parser"], _TEXT)
    | {"start": _INT, "end": _INT}
)
_DECISIONS = pa.schema(
    _SEARCH
    | {"variant": _TEXT, "budget": _INT, "answer": _TEXT, "parser": _TEXT}
    | {"used": pa.list_(_TEXT), "voters": pa.list_(_TEXT), "details": _TEXT}
    | {name: _INT if name.endswith(("tokens", "calls")) else pa.float64() for name in COSTS}
    | {"hardware": pa.list_(_TEXT)}
)


@dataclass(frozen=True, slots=True)
class Outcome:
    question: str
    arm: str
    repeat: int
    decision: Decision
    cost: Cost
    hardware: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"{self.arm}/{self.decision.variant}" if self.decision.variant else self.arm


def write_answers(path: Path, answers: ParsedRun, parser: str) -> None:
    rows = [
        dict(zip(_SEARCH, search, strict=True))
        | {"call": name, "answer": parsed.value, "rule": parsed.rule, "parser": parser}
        | dict(zip(("start", "end"), parsed.span or (), strict=False))
        for search, by_name in answers.items()
        for name, parsed in by_name.items()
    ]
    write_table(path, _ANSWERS, rows)


def read_answers(path: Path) -> ParsedRun:
    answers: dict[SearchId, dict[str, Parsed]] = {}
    for row in read_table(path):
        span = None if row["start"] is None else (row["start"], row["end"])
        by_name = answers.setdefault((row["question"], row["arm"], row["repeat"]), {})
        by_name[row["call"]] = Parsed(row["answer"], row["rule"], span)
    return answers


def write_outcomes(path: Path, outcomes: Iterable[Outcome], parser: str) -> None:
    rows = [
        {name: getattr(outcome, name) for name in (*_SEARCH, "hardware")}
        | {field.name: getattr(outcome.decision, field.name) for field in fields(Decision)}
        | {name: getattr(outcome.cost, name) for name in COSTS}
        | {"details": json.dumps(outcome.decision.details), "parser": parser}
        for outcome in outcomes
    ]
    write_table(path, _DECISIONS, rows)


def read_outcomes(path: Path) -> list[Outcome]:
    return [
        Outcome(
            row["question"],
            row["arm"],
            row["repeat"],
            Decision(
                row["budget"],
                row["answer"],
                tuple(row["used"]),
                tuple(row["voters"]),
                row["variant"],
                json.loads(row["details"]),
            ),
            Cost(*(row[name] for name in COSTS)),
            tuple(row["hardware"]),
        )
        for row in read_table(path)
    ]
