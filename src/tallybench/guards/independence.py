"""Samples that are declared independent must look it.

Equal text alone proves nothing, since an easy question has one likely solution. What honest
samples almost never share is a start that was *unlikely* under the distribution they came from.
Without logprobs, the length of a repeated text stands in for how unlikely it was.
"""

import math
from array import array
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import polars as pl

from tallybench.guards.checks import Check
from tallybench.prefixes import shared_length
from tallybench.scoring.parts import Part
from tallybench.scoring.run import StoredRun
from tallybench.types import SHAPING

ALPHA = 0.001  # for each test, in each run
_UNIQUE_ID = 16  # characters; Ollama's ids are shorter, and repeat by chance
_COOLEST = 0.3  # below this temperature, honest samples repeat even long texts
# Copies of at least so many characters may make up at most this share of a question's samples.
_COPY_LIMITS = {200: 0.8, 1000: 0.25}
_COPY_LIMIT_WITH_CANARY = {1: 0.5}
_FEWEST_COPIES = 4
_SAMPLING = ["preamble", "user", "prefill", "stop", "model", "top_p", "max_tokens", *SHAPING]
_DISTRIBUTION = ["question", "temperature", *_SAMPLING]
_SAMPLE = ["key", "seed", "text", "finish", "request_id", "tokens", "surprisal"]
_REMEDY = "The engine is repeating draws: check that it honours seeds and caches no replies."

Draw = tuple["array[int]", "array[float]"]  # a sample's tokens, and the surprisal of each


def surprisal_limit(chances: int) -> float:
    """Honest samples reach it in any of so many chances with probability ALPHA at most."""
    return math.log(max(1, chances) / ALPHA)


def _shared_surprisal(first: Draw, second: Draw) -> float:
    shared = shared_length(first[0], second[0])
    return min(sum(first[1][:shared]), sum(second[1][:shared])) if shared else 0.0


def _shared_starts(tokens: list[bytes], surprisal: list[bytes]) -> tuple[float, float]:
    """The most that any two samples share, and what all the others share with one."""
    ranked = sorted(zip(tokens, surprisal, strict=True))  # closest relatives side by side
    draws = [(array("i", ids), array("f", nats)) for ids, nats in ranked]
    closest = max((_shared_surprisal(*pair) for pair in pairwise(draws)), default=0.0)
    return closest, (len(draws) - 1) * _shared_surprisal(draws[0], draws[-1])


def observe(part: Part) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each set of samples from one distribution, and one for each reply with an id."""
    folder = part.run.folder
    uses = part.read(folder.traces, ["question", "repeat", "name", "key", "kind"])
    # Arms share samples, which is no repetition.
    samples = (
        uses.filter(kind="sample")
        .unique(maintain_order=True)
        .join(
            part.read(folder.calls, [*_DISTRIBUTION, *_SAMPLE]),
            on=["question", "key"],
            maintain_order="left",
        )
    )
    samples = samples.with_columns(
        repeated_seeds=(pl.len() - pl.col("seed").n_unique()).over(_DISTRIBUTION)
    )
    text, copied = pl.col("text"), ~pl.col("text").is_first_distinct()
    groups = (
        samples.filter(pl.col("finish") != "filtered")
        .group_by(_DISTRIBUTION, maintain_order=True)
        .agg(
            "tokens",
            "surprisal",
            pl.col("repeated_seeds").first(),
            *(
                (copied & (text.str.len_chars() >= shortest)).sum().alias(f"copies_{shortest}")
                for shortest in (*_COPY_LIMITS, *_COPY_LIMIT_WITH_CANARY)
            ),
            samples=pl.len(),
            has_logprobs=((pl.col("surprisal") != b"") | (text == "")).all(),
        )
    )
    starts = [_shared_starts(*draws) for draws in groups.select("tokens", "surprisal").iter_rows()]
    shared = pl.DataFrame(
        starts, {"shared_by_two": pl.Float64, "shared_by_all": pl.Float64}, orient="row"
    )
    replies = samples.filter(pl.col("request_id").str.len_chars() >= _UNIQUE_ID)
    return (
        groups.drop("tokens", "surprisal", *_SAMPLING).hstack(shared),
        replies.select("question", pl.col("request_id", "text").hash()),
    )


def with_repeated_ids(samples: pl.DataFrame, replies: pl.DataFrame) -> pl.DataFrame:
    """A server that gives one id to different texts does not mean its ids to be unique."""
    meant_unique = replies["request_id"].n_unique() == replies.n_unique(["request_id", "text"])
    twice = replies.filter(pl.col("request_id").is_duplicated() & meant_unique)["question"]
    unjudged = ~pl.col("has_logprobs") & (pl.col("samples") > 1)
    could_copy = pl.when(unjudged & (pl.col("temperature") >= _COOLEST)).then(pl.col("samples") - 1)
    return samples.with_columns(
        (pl.col("^copies_.*$") / could_copy).name.prefix("share_of_"),
        repeated_ids=pl.col("question").is_in(twice.unique().to_list()).cast(int),
        could_copy=could_copy,
        unjudged=unjudged,
    )


def checks(samples: pl.DataFrame, run: StoredRun) -> Iterator[Check]:
    if run.generation.get("imported"):
        message = "Imported samples have no seeds, so their independence cannot be checked."
        arguments = {"column": "seed", "value_set": [-1]}
        yield Check(
            "independence",
            "calls",
            "ExpectColumnValuesToBeInSet",
            arguments,
            message,
            partial(str, message),
            conclusive=False,
        )
    if samples.is_empty():
        return
    canary, conclusive = bool(run.generation.get("canary_repeats")), not samples["unjudged"].any()
    message = f"The {samples['samples'].sum()} samples show no sign of sharing random draws."
    if not conclusive:
        message = "No copies were seen, but without logprobs only wholesale copying would show."
        message += " Answers to an open-ended prompt did come out alike." * canary

    def at_most(what: str, column: str, limit: float, failure: Callable[[], str]) -> Check:
        arguments = {"column": column, "max_value": limit}
        expectation = f"ExpectColumn{what}ToBeBetween"
        return Check(
            "independence",
            "samples",
            expectation,
            arguments,
            message,
            lambda: f"{failure()} {_REMEDY}",
            conclusive=conclusive,
        )

    for column, what in (("repeated_seeds", "seed"), ("repeated_ids", "request id")):
        yield at_most("Values", column, 0, partial(_repeated, samples, column, what))
    judged = samples.filter(~pl.col("unjudged") & (pl.col("samples") > 1))["samples"].to_list()
    pairs = sum(math.comb(size, 2) for size in judged)
    for who, chances in (("two", pairs), ("all", len(judged))):
        limit = surprisal_limit(chances)
        yield at_most(
            "Values", f"shared_by_{who}", limit, partial(_unlikely_start, samples, who, limit)
        )
    exposed = samples.drop_nulls("could_copy")
    for shortest, limit in (_COPY_LIMIT_WITH_CANARY if canary else _COPY_LIMITS).items():
        if (copies := int(exposed[f"copies_{shortest}"].sum())) >= _FEWEST_COPIES:
            how = (
                "and so do answers to an open-ended prompt"
                if canary
                else f"of at least {shortest} characters"
            )
            exposures = exposed["could_copy"].sum()
            failure = f"{copies} of {exposures} samples copy an earlier one word for word, {how}."
            yield at_most("Mean", f"share_of_copies_{shortest}", limit, partial(str, failure))


def _repeated(samples: pl.DataFrame, column: str, what: str) -> str:
    return f"A {what} is repeated in question {samples.filter(pl.col(column) > 0)['question'][0]}."


def _unlikely_start(samples: pl.DataFrame, who: str, limit: float) -> str:
    suspects = samples.filter(pl.col(column := f"shared_by_{who}") > limit)
    return (
        f"{who.title()} samples of question {suspects['question'][0]} share a start too "
        f"unlikely for chance ({suspects[column][0]:.1f} nats, limit {limit:.1f}; "
        f"{len(suspects)} questions in all)."
    )
