"""The questions that the page lets one read: sure and wrong first, within a size limit."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import Any

import polars as pl

from tallybench.audit.explain import explain_all
from tallybench.report import wording
from tallybench.scoring.parts import Part, each_part
from tallybench.scoring.run import StoredRun
from tallybench.scoring.scores import Scores
from tallybench.store.summary import Record, Summary

MOST_QUESTIONS, MOST_TEXTS, LONGEST_TEXT, MOST_BYTES = 300, 12, 6000, 12_000_000


class Browser:
    def __init__(self, run: StoredRun, summary: Summary, scores: Scores):
        """On a large run this starts workers, so that the rest of the page is made meanwhile."""
        budgets = {row.arm: row.budget for row in summary.at_full_budget if not row.variant}
        self.ranked_by = run.baseline or next(iter(budgets), "")
        self._gold = run.gold
        self._questions = run.questions
        figure = {"arm": self.ranked_by, "variant": "", "budget": budgets.get(self.ranked_by, 0)}
        graded = scores.graded.filter(repeat=0, **figure)
        ranked = graded.sort("right_as_drawn", -pl.col("vote_share"), maintain_order=True)
        self._order = ranked["question"].head(MOST_QUESTIONS).to_list()
        self._parts = each_part(run, _read_part, budgets, questions=self._order)

    def questions(self) -> list[Record]:
        arms = {question: found for part in self._parts for question, found in part.items()}
        shown, size = list[Record](), 0
        for question in self._order:
            entry = {
                "id": question,
                "text": self._questions[question].text,
                "gold": self._gold[question].value,
            }
            shown.append(entry | {"arms": arms[question]})
            size += len(json.dumps(shown[-1]).replace("<", "\\u003c").replace(">", "\\u003e"))
            if size > MOST_BYTES:
                return shown[:-1]
        return shown


def _read_part(part: Part, budgets: Mapping[str, int]) -> dict[str, list[Record]]:
    full = pl.col("budget") == pl.col("arm").replace_strict(budgets, default=-1)
    found: dict[str, list[Record]] = {}
    for search, told in explain_all(
        part, part.read(part.run.folder.decisions).filter(full, repeat=0, variant="")
    ):
        texts = _distinct(
            [call for call in told["calls"] if call["votes"]],
            [told["answer"], *told["right_votes"]],
        )
        tree = [
            line._replace(text=_limited(line.text))
            for line in wording.tree_lines(told["tree"] or [])
        ]
        found.setdefault(search.question, []).append(
            {key: told[key] for key in ("budget", "answer", "right", "right_votes", "share")}
            | {"arm": search.arm, "votes": list(told["votes"].items()), "tree": tree}
            | {"texts": texts[:MOST_TEXTS], "more": max(0, len(texts) - MOST_TEXTS)}
        )
    return found


def _limited(text: str) -> str:
    left_out = len(text) - LONGEST_TEXT
    return f"{text[:LONGEST_TEXT]} [{left_out:,} characters left out]" if left_out > 0 else text


def _distinct(calls: Sequence[Record], first: Sequence[str | None]) -> list[Record]:
    """Equal texts once. Cut drafts lead, and then each answer takes its turn, `first` first."""
    by_answer: dict[object, dict[str, dict[str, Any]]] = {}
    for call in sorted(calls, key=lambda call: (not call["cut"], call["parsed"] not in first)):
        texts = by_answer.setdefault(call["call"] if call["cut"] else call["parsed"], {})
        if call["text"] not in texts:
            texts[call["text"]] = {key: call[key] for key in ("call", "parsed", "rule", "finish")}
            note = call["cut"] and wording.cut_note(call["cut"])
            texts[call["text"]] |= {"times": 0, "note": note, "pieces": list(_pieces(call))}
        texts[call["text"]]["times"] += 1
    turns = zip_longest(*(texts.values() for texts in by_answer.values()))
    return [text for turn in turns for text in turn if text]


def _pieces(call: Record) -> Iterator[tuple[str, str]]:
    """(kind, text), cut here because a browser counts characters differently."""
    text, kept, (start, end) = call["text"], call["prefill_length"], call["span"] or (0, 0)
    cut, first = call["cut"] and call["cut"]["at"], max(0, len(text) - LONGEST_TEXT)
    if first:
        yield "gap", f"[{first:,} characters left out] "
    edges = sorted({max(first, edge) for edge in (0, kept, start, end, cut or 0, len(text))})
    for left, right in pairwise(edges):
        if left == cut:
            yield "cut", ""
        kind = "answer" if start <= left < end else "kept" if left < kept else ""
        yield kind, text[left:right]
