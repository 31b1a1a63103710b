"""What every kind of answer provides, and the kinds whose values each have one spelling."""

import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

from tallybench import numbers
from tallybench.files import hash_file, hash_value
from tallybench.numbers import Gold

_TRUTHS = dict.fromkeys(["yes", "true"], "yes") | dict.fromkeys(["no", "false"], "no")
_LETTER = re.compile(r"\(?([A-Za-z])[).]?")


class AnswerKind:
    name: str
    expected = "a string that is not blank"  # of a parser, for an error message
    one_spelling = True  # whether only equal strings share a vote

    def spelled(self, answer: str) -> str | None:
        """A parser's answer as it is stored, or None if it is not of this kind."""
        return answer.strip() or None

    def is_right(self, answer: str, gold: Gold) -> bool:
        return answer == gold.value

    def same(self, one: str, other: str) -> bool:
        return one == other

    def bucket(self, answer: str) -> Hashable:
        """Answers in different buckets are never the same, which spares comparing them."""
        return None

    def representatives(self, answers: Iterable[str]) -> dict[str, str]:
        """For each answer, the first of `answers` that it shares a vote with."""
        leaders: dict[Hashable, list[str]] = {}
        found = {}
        for answer in dict.fromkeys(answers):
            rivals = leaders.setdefault(self.bucket(answer), [])
            found[answer] = next((rival for rival in rivals if self.same(rival, answer)), answer)
            if found[answer] == answer:
                rivals.append(answer)
        return found

    @property
    def identity(self) -> dict[str, Any]:
        """What a result names beside its parser."""
        files = (Path(__file__), Path(numbers.__file__))
        return {"name": self.name, "hash": hash_value(list(map(hash_file, files)))}

    @property
    def record(self) -> dict[str, Any]:
        """What a run stores, to load this kind again."""
        return self.identity


class Exact(AnswerKind):
    """Only equal strings are the same."""

    name = "exact"


class Number(AnswerKind):
    name = "number"
    expected = (
        "a canonical string, such as '1200', '-0.5' or '1/3'. For answers that are not numbers, "
        "set data.answers or pass --answers"
    )

    def spelled(self, answer: str) -> str | None:
        return answer if numbers.is_canonical(answer) else None

    def is_right(self, answer: str, gold: Gold) -> bool:
        return gold.accepts(answer)


class Choice(AnswerKind):
    name = "choice"
    expected = "an option's letter, such as 'B'"

    def spelled(self, answer: str) -> str | None:
        letter = _LETTER.fullmatch(answer.strip())
        return letter and letter[1].upper()


class Boolean(AnswerKind):
    name = "boolean"
    expected = "'yes' or 'no'"

    def spelled(self, answer: str) -> str | None:
        return _TRUTHS.get(answer.strip().removesuffix(".").lower())
