"""A completion as a flat row, the same in the call cache and in results/calls.parquet."""

from array import array
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from tallybench.types import Completion

COLUMNS = tuple(field.name for field in fields(Completion))
# Stored as the bytes of 32-bit numbers.
ARRAYS = dict.fromkeys(["tokens", "offsets"], "i") | dict.fromkeys(
    ["logprobs", "surprisal", "entropy", "confidence"], "f"
)


def to_row(completion: Completion) -> dict[str, Any]:
    row = {name: getattr(completion, name) for name in COLUMNS}
    return row | {name: row[name].tobytes() for name in ARRAYS}


def from_row(row: Mapping[str, Any]) -> Completion:
    """A column that an older format lacks was not measured."""
    values: dict[str, Any] = {name: row.get(name) for name in COLUMNS}
    values |= {name: array(code, values[name] or b"") for name, code in ARRAYS.items()}
    return Completion(**values)
