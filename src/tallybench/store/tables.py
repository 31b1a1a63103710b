"""Parquet tables, written whole or not at all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tallybench.files import replacing
from tallybench.store.formats import FORMAT, check_format

Row = dict[str, Any]
_VERSION_KEY = b"tallybench.format"


@contextmanager
def table_writer(path: Path, schema: pa.Schema) -> Iterator[Callable[[Sequence[Row]], None]]:
    """Each call of the yielded function writes one row group."""
    schema = schema.with_metadata({_VERSION_KEY: str(FORMAT)})
    with replacing(path) as scratch, pq.ParquetWriter(scratch, schema, compression="zstd") as file:
        yield lambda rows: file.write_table(pa.Table.from_pylist(rows, schema), len(rows) or 1)


def write_table(path: Path, schema: pa.Schema, rows: Sequence[Row]) -> None:
    with table_writer(path, schema) as write:
        write(rows)


def open_table(path: Path) -> pq.ParquetFile:
    file = pq.ParquetFile(path)
    check_format(int(file.schema_arrow.metadata[_VERSION_KEY]), path)
    return file


def read_table(path: Path) -> list[Row]:
    rows: list[Row] = open_table(path).read().to_pylist()
    return rows
