"""Samples that another tool generated."""

from collections.abc import Mapping
from pathlib import Path

from tallybench.datasets.tables import read_rows
from tallybench.files import read_text
from tallybench.imports import inspect_ai, lm_eval, plain
from tallybench.imports.log import Log, Sample

__all__ = ["Log", "Sample", "read_log"]


def read_log(path: Path, columns: Mapping[str, str]) -> Log:
    suffix = path.suffix.lower()
    if suffix == ".eval" or (suffix == ".json" and read_text(path).lstrip().startswith("{")):
        return inspect_ai.read(path)
    names = plain.column_names(columns)
    rows = read_rows(path, names["text"])
    return lm_eval.read(path, rows) if "resps" in rows[0].values else plain.read(rows, names)
