"""A completion as a flat row, the same in the call cache and in results/calls.parquet."""

from array import array
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from tallybench.types import Completion

COLUMNS = tuple(field.name for field in fields(Completion))
ARRAYS = {"tokens": "i", "offsets": "i", "logprobs": "f", "surprisal": "f"}  # 32 bits, as bytes


def to_row(completion: Completion) -> dict[str, Any]:
    row = {name: getattr(completion, name) for name in COLUMNS}
    return row | {name: row[name].tobytes() for name in ARRAYS}


def from_row(row: Mapping[str, Any]) -> Completion:
    values = {name: row[name] for name in COLUMNS}
    values |= {name: array(code, row[name]) for name, code in ARRAYS.items()}
    return Completion(**values)
