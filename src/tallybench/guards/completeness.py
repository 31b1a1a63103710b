"""No search or sample is missing or doubled."""

from collections import Counter
from collections.abc import Sequence

from tallybench.evaluation.outcomes import search_id
from tallybench.guards.expectations import Row, Validator, finding
from tallybench.store.scores import SearchId
from tallybench.types import SAMPLE_ROLES, Search


def observe(search: Search, pool: int | None) -> Row:
    names = Counter(call.name for call in search.calls)
    role = next((r for r in SAMPLE_ROLES.values() if f"{r}/0" in names), SAMPLE_ROLES["generator"])
    wanted = (f"{role}/{index}" for index in range(pool or 0))
    faults = [f"{name} is doubled" for name, count in names.items() if count > 1]
    faults += [f"{name} is missing" for name in wanted if name not in names]
    return {"place": search_id(search), "faults": faults}


def judge(searches: Sequence[Row], asked: Sequence[SearchId], validator: Validator) -> Row:
    faults = {place: ["the whole search is missing"] for place in asked}
    unseen = set(asked)
    for row in searches:
        unexpected = ["the search is doubled or was not asked for"] * (row["place"] not in unseen)
        faults[row["place"]] = row["faults"] + unexpected
        unseen.discard(row["place"])
    rows = [{"place": place, "faults": len(found)} for place, found in faults.items()]
    if not (faulty := validator.above(rows, "faults", 0)):
        return finding("completeness", "passed", f"All {len(rows)} searches are whole.")
    question, arm, repeat = place = faulty[0]["place"]
    message = (
        f"In {arm} on question {question}, repeat {repeat}, {', '.join(faults[place][:3])} "
        f"({len(faulty)} searches are affected). Run `dvc repro --force generate`."
    )
    return finding("completeness", "failed", message)
