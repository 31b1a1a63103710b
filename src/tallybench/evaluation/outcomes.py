"""From stored searches to answers, and from answers to decisions with their cost. No gold here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from tallybench.arms import Arm
from tallybench.evaluation.cost import Bill
from tallybench.parsers import Parser
from tallybench.store.scores import Outcome, ParsedRun, SearchId
from tallybench.types import Answers, Parsed, Search, TallyError

Searches = Iterable[Sequence[Search]]  # a question at a time


def search_id(search: Search) -> SearchId:
    return search.question, search.arm, search.repeat


def values_of(parsed: Mapping[str, Parsed]) -> Answers:
    return {name: read.value for name, read in parsed.items()}


def parse_all(searches: Searches, parser: Parser) -> ParsedRun:
    """Every text that was meant to end in an answer."""
    answers: dict[SearchId, dict[str, Parsed]] = {}
    with parser.watched():
        for of_question in searches:
            known: dict[tuple[str, str], Parsed] = {}  # arms share samples, and samples repeat
            for search in of_question:
                where = f"question {search.question} (arm {search.arm}, repeat {search.repeat})"
                by_name = answers[search_id(search)] = {}
                for call in (call for call in search.calls if call.kind != "part"):
                    text = call.text, call.completion.finish
                    if text not in known:
                        known[text] = parser.read(call, where)
                    by_name[call.name] = known[text]
    return answers


def decide(search: Search, answers: Answers, arm: Arm, bill: Bill) -> Iterator[Outcome]:
    for decision in arm.decide(search.trace, answers, arm.options):
        cited = decision.cited
        if unknown := set(cited).difference(bill.steps):
            raise TallyError(f"Arm '{arm.name}' cites {min(unknown)}, not in its trace.")
        cost, hardware = bill.cost(cited)
        if decision.details.get("replay") and "stopped_at" in decision.details:
            # The pool was drawn at once, and a rule that waits for samples would take longer.
            cost = replace(cost, serial_tokens=None, wall_seconds=None)
        votes = [answers.get(name) for name in decision.voters]
        share = votes.count(decision.answer) / len(votes) if decision.answer and votes else 0.0
        yield Outcome(*search_id(search), decision, cost, hardware, share)
