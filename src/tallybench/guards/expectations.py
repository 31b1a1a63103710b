"""Great Expectations over small tables, with its blind spots covered."""

from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]


def finding(guard: str, status: str, message: str, **measured: Any) -> Row:
    return {"guard": guard, "status": status, "message": message, **measured}


class Validator:
    def __init__(self) -> None:
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig

        self._gx: Any = gx
        context = self._gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("run").add_dataframe_asset("table")
        self._table = asset.add_batch_definition_whole_dataframe("whole")

    def above(self, rows: Sequence[Row], column: str, limit: float) -> list[Row]:
        """The rows whose value is over the limit."""
        between = self._gx.expectations.ExpectColumnValuesToBeBetween
        values = [row[column] for row in rows]
        places = self._unexpected(values, column, between(column=column, max_value=limit))
        return [rows[place] for place in places]

    def repeated(self, values: Sequence[str]) -> list[str]:
        """Those that are not unique."""
        unique = self._gx.expectations.ExpectColumnValuesToBeUnique
        return [values[place] for place in self._unexpected(values, "id", unique(column="id"))]

    def _unexpected(self, values: Sequence[Any], column: str, expectation: Any) -> list[int]:
        import pandas as pd

        known = self._gx.expectations
        # Nulls and empty tables would otherwise pass.
        suite = self._gx.ExpectationSuite(
            name=column,
            expectations=[
                known.ExpectTableRowCountToBeBetween(min_value=1),
                known.ExpectColumnValuesToNotBeNull(column=column),
                expectation,
            ],
        )
        frame = pd.DataFrame({column: values})
        outcome = self._table.get_batch({"dataframe": frame}).validate(
            suite, result_format="COMPLETE"
        )
        places = {i for r in outcome.results for i in r.result.get("unexpected_index_list") or ()}
        if not outcome.success and not places:
            raise RuntimeError(f"The expectations on '{column}' could not be checked: {outcome}")
        return sorted(places)
