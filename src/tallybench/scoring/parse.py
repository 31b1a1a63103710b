"""calls, traces → answers: what a parser reads in each text that was meant to end in an answer."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter

import polars as pl

from tallybench.answers import AnswerKind
from tallybench.parsers import Parser
from tallybench.store.schemas import ANSWERS, SEARCH
from tallybench.types import Answers, Question

SearchId = tuple[str, str, int]  # question, arm, repeat
_READ = {"answer": pl.String, "rule": pl.String, "start": pl.Int64, "end": pl.Int64}


def parse(
    calls: pl.DataFrame, traces: pl.DataFrame, questions: Mapping[str, Question], parser: Parser
) -> pl.DataFrame:
    meant = traces.filter(pl.col("kind") != "part").select(*SEARCH, "key", call="name")
    texts = calls.select("question", "key", "finish", text=pl.col("prefill") + pl.col("text"))
    # Arms share samples, so each call is read once.
    distinct = meant.unique(["question", "key"], keep="first", maintain_order=True).join(
        texts, on=["question", "key"], maintain_order="left"
    )
    rows: list[tuple[object, ...]] = []

    def place() -> str:
        found = distinct.row(len(rows), named=True)
        return "on {call} of question {question} (arm {arm}, repeat {repeat})".format(**found)

    with parser.watched():
        columns = (distinct[name].to_list() for name in ("question", "text", "finish"))
        for question, text, finish in zip(*columns, strict=True):
            read = parser.read(text, finish, place, questions[question])
            rows.append((read.value, read.rule, *(read.span or (None, None))))
    parsed = distinct.select("question", "key", "finish").hstack(
        pl.DataFrame(rows, _READ, orient="row")
    )
    if not parser.kind.one_spelling:
        parsed = _spelled_alike(parsed, parser.kind)
    answers = meant.join(parsed, on=["question", "key"], maintain_order="left")
    return answers.with_columns(parser=pl.lit(parser.hash)).select(ANSWERS.names())


def _spelled_alike(parsed: pl.DataFrame, kind: AnswerKind) -> pl.DataFrame:
    """A question's equivalent answers all take their shortest spelling, whichever came first."""
    given = parsed.drop_nulls("answer").group_by("question").agg(pl.col("answer").unique())
    representatives = {
        question: kind.representatives(sorted(answers, key=lambda answer: (len(answer), answer)))
        for question, answers in given.iter_rows()
    }
    pairs = parsed.select("question", "answer").iter_rows()
    alike = [answer and representatives[question][answer] for question, answer in pairs]
    return parsed.with_columns(answer=pl.Series(alike, dtype=pl.String))


def answers_by_search(answers: pl.DataFrame) -> dict[SearchId, Answers]:
    """As arms take them: by the name of the call."""
    rows = zip(*(answers[name].to_list() for name in (*SEARCH, "call", "answer")), strict=True)
    return {
        search: dict(map(itemgetter(3, 4), of)) for search, of in groupby(rows, itemgetter(0, 1, 2))
    }
