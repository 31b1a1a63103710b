"""No search or sample is missing or doubled, and every call is well formed."""

from collections.abc import Iterator
from functools import partial
from typing import get_args

import polars as pl

from tallybench.guards.checks import Check
from tallybench.scoring.parts import Part
from tallybench.scoring.run import StoredRun
from tallybench.store.schemas import SEARCH
from tallybench.types import SAMPLE_ROLES, Finish

_REMEDY = "Run `dvc repro --force generate`."


def observe(part: Part) -> pl.DataFrame:
    """For each search, its first fault, or null."""
    calls = part.read(part.run.folder.traces, [*SEARCH, "event", "name"]).filter(event="call")
    pools = [
        (name, f"{SAMPLE_ROLES[arm.options.runs_on]}/{index}")
        for name, arm in part.run.arms.items()
        for index in range(arm.options.pool or 0)
    ]
    searches = calls.select(SEARCH).unique(maintain_order=True)
    wanted = searches.join(
        pl.DataFrame(pools, {"arm": pl.String, "name": pl.String}, orient="row"), on="arm"
    )
    missing = wanted.join(calls, on=[*SEARCH, "name"], how="anti")
    doubled = calls.filter(calls.is_duplicated())
    faults = pl.concat(
        table.select(*SEARCH, fault=pl.col("name") + f" is {state}")
        for table, state in ((doubled, "doubled"), (missing, "missing"))
    )
    first = faults.group_by(SEARCH).agg(pl.col("fault").min())
    return searches.join(first, on=SEARCH, how="left", maintain_order="left")


def against_asked(searches: pl.DataFrame, run: StoredRun) -> pl.DataFrame:
    questions, repeats = run.questions.values(), range(run.settings.repeats)
    rows = [(q.id, arm, n, True) for q in questions for arm in run.settings.arms for n in repeats]
    asked = pl.DataFrame(rows, [*SEARCH, "asked"], orient="row")
    both = asked.join(
        searches.with_columns(made=True),
        on=SEARCH,
        how="full",
        coalesce=True,
        maintain_order="left_right",
    )
    missing = pl.when(pl.col("made").is_null()).then(pl.lit("the whole search is missing"))
    fault = missing.when(pl.col("asked").is_null()).then(pl.lit("the search was not asked for"))
    return both.select(*SEARCH, fault=fault.otherwise("fault"))


def checks(searches: pl.DataFrame) -> Iterator[Check]:
    def first_fault() -> str:
        faulty = searches.drop_nulls("fault")
        where = "In {arm} on question {question}, repeat {repeat}, {fault}".format(
            **faulty.row(0, named=True)
        )
        return f"{where} ({len(faulty)} searches are affected). {_REMEDY}"

    whole = f"No call is missing or doubled in the {len(searches)} times that an arm was run."
    yield Check(
        "completeness",
        "searches",
        "ExpectColumnValuesToBeNull",
        {"column": "fault"},
        whole,
        first_fault,
    )
    for expectation, arguments in (
        ("ExpectColumnValuesToNotBeNull", {"column": "finish"}),
        ("ExpectColumnValuesToBeInSet", {"column": "finish", "value_set": [*get_args(Finish)]}),
        ("ExpectColumnValuesToBeBetween", {"column": "prompt_tokens", "min_value": 0}),
        ("ExpectColumnValuesToBeBetween", {"column": "output_tokens", "min_value": 0}),
    ):
        failure = f"A call has an impossible {arguments['column']}. {_REMEDY}"
        yield Check("completeness", "calls", expectation, arguments, whole, partial(str, failure))
