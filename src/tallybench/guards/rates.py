"""For each arm, how many of the texts meant to end in an answer had none, or were cut off."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tallybench.evaluation.outcomes import search_id
from tallybench.evaluation.statistics import clopper_pearson
from tallybench.guards.expectations import Row, Validator, finding
from tallybench.settings import Guards
from tallybench.store.scores import ParsedRun
from tallybench.types import Search

_RATES = {
    "parse_failure_rate": ("have no answer", "Change the prompts or the parser"),
    "truncation_rate": ("were cut off", "Raise decoding.max_tokens"),
}


class Rates:
    def __init__(self, answers: ParsedRun, limits: Guards):
        self._answers = answers
        self._limits = limits
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def observe(self, searches: Sequence[Search]) -> None:
        for search in searches:
            counts = self._counts[search.arm]
            for call in (call for call in search.calls if call.kind != "part"):
                parsed = self._answers[search_id(search)][call.name]
                counts["texts"] += 1
                counts["parse_failure_rate"] += parsed.value is None
                counts["truncation_rate"] += call.completion.finish == "length"

    def findings(self, validator: Validator) -> Iterator[Row]:
        for guard, (fault, remedy) in _RATES.items():
            limit = getattr(self._limits, f"max_{guard}")
            rows = [_measure(arm, c[guard], c["texts"]) for arm, c in self._counts.items()]
            failed = validator.above(rows, "lower_bound", limit) if rows else []
            for row in rows:
                message = f"In {row['arm']}, {row['count']} of {row['texts']} texts {fault}."
                if row in failed:
                    message += f" {remedy}, or accept that by raising guards.max_{guard} ({limit})."
                yield finding(guard, "failed" if row in failed else "passed", message, **row)


def _measure(arm: str, count: int, texts: int) -> Row:
    # An arm that never got as far as an answer has failed at every one.
    lower_bound = clopper_pearson(count, texts)[0] if texts else 1.0
    return {"arm": arm, "count": count, "texts": texts, "lower_bound": lower_bound}
