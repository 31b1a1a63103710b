"""No search or sample is missing or doubled."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tallybench.guards.expectations import Row, Validator, finding
from tallybench.types import Search


class Completeness:
    def __init__(self, questions: list[str], pools: Mapping[str, int | None], repeats: int):
        self._pools = pools
        self._rows = {
            (question, arm, repeat): {"faults": 1, "what": "the whole search is missing"}
            for question in questions
            for arm in pools
            for repeat in range(repeats)
        }
        self._seen: set[tuple[str, str, int]] = set()

    def observe(self, searches: Sequence[Search]) -> None:
        for search in searches:
            place = (search.question, search.arm, search.repeat)
            names = Counter(call.name.removeprefix("second/") for call in search.calls)
            faults = [f"{name} is doubled" for name, count in names.items() if count > 1]
            wanted = (f"sample/{index}" for index in range(self._pools.get(search.arm) or 0))
            faults += [f"{name} is missing" for name in wanted if name not in names]
            if place in self._seen or place not in self._rows:
                faults.append("the search is doubled or was not asked for")
            self._seen.add(place)
            self._rows[place] = {"faults": len(faults), "what": ", ".join(faults[:3])}

    def findings(self, validator: Validator) -> Iterator[Row]:
        rows = [{"place": place, **row} for place, row in self._rows.items()]
        if faulty := validator.above(rows, "faults", 0):
            question, arm, repeat = faulty[0]["place"]
            message = (
                f"In {arm} on question {question}, repeat {repeat}, {faulty[0]['what']} "
                f"({len(faulty)} searches are affected). Run `dvc repro --force generate`."
            )
            yield finding("completeness", "failed", message)
        else:
            yield finding("completeness", "passed", f"All {len(rows)} searches are whole.")
