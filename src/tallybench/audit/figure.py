"""Recompute one figure from what a run stored, and say where it came from."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tallybench.evaluation.cost import charged
from tallybench.evaluation.outcomes import decide_all, parse_all, search_id
from tallybench.evaluation.reading import StoredRun
from tallybench.evaluation.rows import gather_points, row_of
from tallybench.files import hash_file
from tallybench.git import introducing_commit
from tallybench.parsers import Parser
from tallybench.settings import suggest
from tallybench.store.scores import Outcome, ParsedRun, read_answers, read_outcomes
from tallybench.types import Call, Note, Search, TallyError

_MOST_FAILURES = 1000  # listed; all are counted


class Audit:
    def __init__(self, run: StoredRun, figure: str, reparse: bool):
        self._run = run
        self._summary = run.folder.read_summary()
        self._row = _find_row(self._summary["rows"], figure)
        self._arm = self._row["arm"].partition("/")[0]
        self._gold = run.folder.inputs.read_gold()
        self._answers = read_answers(run.folder.answers)
        self._outcomes = self._of_figure(read_outcomes(run.folder.decisions))
        self._recomputed_from = self._recompute(reparse)

    def _of_figure(self, outcomes: Any) -> list[Outcome]:
        wanted = (self._row["arm"], self._row["budget"])
        return [
            outcome for outcome in outcomes if (outcome.label, outcome.decision.budget) == wanted
        ]

    def _recompute(self, reparse: bool) -> str:
        run, source = self._run, "stored decisions"
        if hash_file(run.folder.inputs.parser) != self._row["parser"]:
            raise TallyError("The stored parser is not the one that this figure names.")
        if reparse:
            parser = Parser.load(run.folder.inputs.parser, run.settings.parser)
            _compare_answers(self._answers, parse_all(run.searches(), parser))
        if arms := [arm for arm in run.arms if arm.name == self._arm]:
            source = "raw text" if reparse else "stored answers"
            again = self._of_figure(
                decide_all(run.searches(), self._answers, arms, run.settings.prices)
            )
            for stored, found in zip(self._outcomes, again, strict=False):
                if stored.decision.answer != found.decision.answer:
                    raise TallyError(
                        f"On question {stored.question} the stored decision is "
                        f"{stored.decision.answer}, but the answers give {found.decision.answer}."
                    )
            self._outcomes = again
        points = gather_points(self._outcomes, self._gold, run.settings.repeats)
        if not points:
            raise TallyError("No stored decision supports this figure.")
        row = row_of(points[0])
        for key in ("questions", "accuracy", "output_tokens", "total_tokens"):
            reported, found = self._row[key], row[key]
            if reported != found and (
                None in (reported, found) or not math.isclose(reported, found)
            ):
                raise TallyError(
                    f"The run reports {key} {reported}, but its {source} give {found}."
                )
        return source

    def overview(self, manifest: dict[str, Any]) -> dict[str, Any]:
        rules: Counter[str] = Counter()
        failures = []
        for outcome in self._outcomes:
            parsed = self._answers.get((outcome.question, outcome.arm, outcome.repeat), {})
            for name in dict.fromkeys((*outcome.decision.voters, *outcome.decision.used)):
                if name in parsed and parsed[name].value is not None:
                    rules[parsed[name].rule] += 1
                elif name in parsed:
                    place = {"question": outcome.question, "repeat": outcome.repeat, "call": name}
                    failures.append(place | {"reason": parsed[name].rule})
        source = self._run.folder.inputs.parser.read_bytes()
        commit = manifest["git"]["parser_commit"] or introducing_commit(source)
        shared = ("run", "data", "slice", "prompts", "models", "engine", "hardware", "software")
        return {
            "figure": self._row,
            "recomputed_from": self._recomputed_from,
            "parser": self._summary["parser"]
            | {"commit": commit, "source": source.decode(errors="replace")},
            **{key: self._summary[key] for key in (*shared, "imported")},
            "git": manifest["git"],
            "settings": manifest["settings"],
            "search_consulted_parser": self._arm in self._run.generation["consulted_parser"],
            "rules": dict(rules.most_common()),
            "failure_reasons": dict(
                Counter(failure["reason"] for failure in failures).most_common()
            ),
            "failures": failures[:_MOST_FAILURES],
        }

    def question(self, question: str) -> dict[str, Any]:
        texts = {entry.id: entry.text for entry in self._run.folder.inputs.read_questions()}
        if question not in texts:
            raise TallyError(
                f"The run has no question '{question}'; it has {', '.join(list(texts)[:5])}…"
            )
        searches = next(found for found in self._run.searches() if found[0].question == question)
        by_id = {search_id(search): search for search in searches}
        repeats = [
            self._repeat(by_id[question, outcome.arm, outcome.repeat], outcome)
            for outcome in self._outcomes
            if outcome.question == question
        ]
        return {
            "id": question,
            "text": texts[question],
            "gold": self._gold[question],
            "repeats": repeats,
        }

    def _repeat(self, search: Search, outcome: Outcome) -> dict[str, Any]:
        decision, parsed = outcome.decision, self._answers.get(search_id(search), {})
        steps = {event.name: event for event in search.trace if not isinstance(event, Note)}
        calls = []
        for call in charged(steps, (*decision.used, *decision.voters)):
            if isinstance(call, Call):
                read = parsed.get(call.name)
                calls.append(
                    {"call": call.name, "key": call.key, "text": call.text}
                    | {"prefill_length": len(call.request.prompt.prefill)}
                    | {"finish": call.completion.finish, "votes": call.name in decision.voters}
                    | {"output_tokens": call.completion.output_tokens}
                    | {"parsed": read and read.value, "rule": read and read.rule}
                    | {"span": read and read.span}
                )
        votes = Counter(call["parsed"] for call in calls if call["votes"] and call["parsed"])
        return {
            "repeat": search.repeat,
            "answer": decision.answer,
            "votes": dict(votes.most_common()),
            "details": decision.details,
            "calls": calls,
        }


def _find_row(rows: Sequence[dict[str, Any]], figure: str) -> dict[str, Any]:
    """An arm alone means its largest budget."""
    by_name = {f"{row['arm']}@{row['budget']}": row for row in rows}
    row = by_name.get(figure) or {row["arm"]: row for row in rows}.get(figure)
    if row is None:
        same_arm = [name for name in by_name if name.partition("@")[0] == figure.partition("@")[0]]
        hint = f"it has {', '.join(same_arm)}" if same_arm else suggest(figure, list(by_name))
        raise TallyError(f"The run has no figure '{figure}'; {hint}")
    return row


def _compare_answers(stored: ParsedRun, again: ParsedRun) -> None:
    for (question, arm, repeat), by_name in again.items():
        for name, parsed in by_name.items():
            if parsed != (was := stored.get((question, arm, repeat), {}).get(name)):
                raise TallyError(
                    f"The parser now reads {name} of question {question} as {parsed}, "
                    f"but the run stored {was}."
                )
