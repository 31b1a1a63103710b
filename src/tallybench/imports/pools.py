"""From a log's samples to each model's pools: a list of equally many samples for each question."""

from dataclasses import dataclass, replace

from tallybench.datasets.golds import infer_kind
from tallybench.datasets.problems import Entry, Problem, problems_of, without_copies
from tallybench.errors import notify
from tallybench.imports.given import with_given_answers
from tallybench.imports.log import Log, Sample
from tallybench.thinking import THINK, closing_tag, starts_thinking
from tallybench.types import TallyError

_THINKING_SHARE = 0.25  # if so many texts close thinking that they never open, the prompt opened it


@dataclass(frozen=True)
class Selection:
    """What the user has said about the log. None leaves it to the log itself."""

    model: str | None = None
    samples: int | None = None
    thinking: bool | None = None
    max_tokens: int | None = None
    answers: str | None = None
    decimal: str | None = None


@dataclass(frozen=True)
class Bank:
    """One model's samples, in the file's order."""

    model: str
    kind: str
    pools: dict[Problem, list[Sample]]


def banks_of(log: Log, chosen: Selection, largest: int) -> list[Bank]:
    """One for each model, or for the chosen one. All have their questions in the same order."""
    by_model: dict[str | None, list[Sample]] = {}
    for sample in log.samples:
        by_model.setdefault(sample.model, []).append(sample)
    if chosen.model and [*by_model] != [None]:
        if chosen.model not in by_model:
            listed = ", ".join(map(str, by_model))
            raise TallyError(f"The file has no model {chosen.model}; it has {listed}.")
        by_model = {chosen.model: by_model[chosen.model]}
    if len(by_model) > 1 and None in by_model:
        raise TallyError(f"{by_model[None][0].place} names no model, though other rows do.")
    samples = [sample for some in by_model.values() for sample in some]
    kind = chosen.answers or (
        "exact" if log.answers_given else infer_kind([s.gold for s in _distinct(samples)])
    )
    ids = dict.fromkeys(sample.question_id for sample in samples)
    places, banks = {name: place for place, name in enumerate(ids)}, []
    for model, own in by_model.items():
        own = with_given_answers(own, kind) if log.answers_given else _with_endings(own, chosen)
        own.sort(key=lambda sample: places[sample.question_id])
        pools = _equally_many(_by_question(own, kind, chosen.decimal), chosen, largest)
        banks.append(Bank(model or chosen.model or "unknown model", kind, pools))
    return banks


def _distinct(samples: list[Sample]) -> list[Sample]:
    """The first that has each question and gold, so that these are read once."""
    firsts: dict[object, Sample] = {}
    for s in samples:
        firsts.setdefault((s.question_id, s.question, str(s.gold.cell), s.gold.options), s)
    return list(firsts.values())


def _equally_many(
    pools: dict[Problem, list[Sample]], chosen: Selection, largest: int
) -> dict[Problem, list[Sample]]:
    smallest = min(pools.values(), key=len)
    wanted = chosen.samples or max(map(len, pools.values()))
    if len(smallest) < wanted:
        raise TallyError(
            f"{smallest[0].place}: question {smallest[0].question_id} has {len(smallest)} "
            f"samples, not {wanted}. `--samples {len(smallest)}` takes that many of each."
        )
    if wanted > largest:
        raise TallyError(
            f"A question may have at most {largest} samples. Pass `--samples {largest}`."
        )
    return {problem: pool[:wanted] for problem, pool in pools.items()}


def _by_question(
    samples: list[Sample], kind: str, decimal: str | None
) -> dict[Problem, list[Sample]]:
    entries = [
        Entry(sample.question_id, sample.question, sample.gold) for sample in _distinct(samples)
    ]
    firsts: dict[str, Problem] = {}
    pools: dict[str, list[Sample]] = {}
    for sample in samples:
        pools.setdefault(sample.question_id, []).append(sample)
    for problem in problems_of(entries, kind, decimal, "--decimal"):
        if problem != (first := firsts.setdefault(problem.id, problem)):
            places = f"{problem.place} and {first.place}"
            raise TallyError(f"{places} share an id, but not a question and gold.")
    kept = without_copies(list(firsts.values()))
    if copies := len(pools) - len(kept):
        notify(f"Left out {copies} of {len(pools)} questions, because they repeat an earlier one.")
    return {problem: pools[problem.id] for problem in kept}


def _with_endings(samples: list[Sample], chosen: Selection) -> list[Sample]:
    """Mark what was cut off, so that a parser does not take it for a finished reply."""
    if cap := chosen.max_tokens:
        if unknown := [s for s in samples if not s.finish and s.output_tokens is None]:
            raise TallyError(f"--max-tokens needs token counts, and {unknown[0].place} has none.")
        samples = [
            replace(s, finish=s.finish or ("length" if (s.output_tokens or 0) >= cap else "stop"))
            for s in samples
        ]
    if not (_starts_in_thinking(samples) if chosen.thinking is None else chosen.thinking):
        return samples
    return [
        sample
        if starts_thinking(sample.text)
        or (sample.finish == "stop" and not closing_tag(sample.text))
        else replace(sample, text=THINK.opens + sample.text)
        for sample in samples
    ]


def _starts_in_thinking(samples: list[Sample]) -> bool:
    untagged = [sample for sample in samples if not starts_thinking(sample.text)]
    closed = [sample for sample in untagged if closing_tag(sample.text)]
    if not closed or len(closed) >= _THINKING_SHARE * len(untagged):
        return bool(closed)
    raise TallyError(
        f"{closed[0].place} ends its thinking with {closing_tag(closed[0].text)}, but only "
        f"{len(closed)} of {len(untagged)} texts do. Pass --thinking if every text starts inside "
        "the model's thinking, so that the others were cut off before a reply. Otherwise pass "
        "--no-thinking."
    )
