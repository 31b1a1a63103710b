"""From stored searches to answers, and from answers to decisions with their cost. No gold here."""

from collections.abc import Iterable, Iterator, Sequence

from tallybench.arms import Arm
from tallybench.evaluation.cost import charged, cost_of, hardware_of
from tallybench.parsers import Parser
from tallybench.settings import Prices
from tallybench.store.scores import Outcome, ParsedRun, SearchId
from tallybench.types import Note, Parsed, Search, TallyError

Searches = Iterable[Sequence[Search]]  # a question at a time


def search_id(search: Search) -> SearchId:
    return search.question, search.arm, search.repeat


def parse_all(searches: Searches, parser: Parser) -> ParsedRun:
    """Every text that was meant to end in an answer."""
    answers: dict[SearchId, dict[str, Parsed]] = {}
    for of_question in searches:
        by_key: dict[str, Parsed] = {}  # arms share samples
        for search in of_question:
            where = f"question {search.question} (arm {search.arm}, repeat {search.repeat})"
            calls = [call for call in search.calls if call.kind != "part"]
            for call in calls:
                if call.key not in by_key:
                    by_key[call.key] = parser.read(call, where)
            answers[search_id(search)] = {call.name: by_key[call.key] for call in calls}
    return answers


def decide_all(
    searches: Searches, answers: ParsedRun, arms: Iterable[Arm], prices: Prices | None
) -> Iterator[Outcome]:
    by_name = {arm.name: arm for arm in arms}
    for of_question in searches:
        for search in (search for search in of_question if search.arm in by_name):
            arm = by_name[search.arm]
            values = {name: p.value for name, p in answers.get(search_id(search), {}).items()}
            steps = {event.name: event for event in search.trace if not isinstance(event, Note)}
            for decision in arm.decide(search.trace, values, arm.options):
                if unknown := {*decision.used, *decision.voters} - steps.keys():
                    raise TallyError(f"Arm '{arm.name}' cites {min(unknown)}, not in its trace.")
                used = charged(steps, (*decision.used, *decision.voters))
                yield Outcome(
                    *search_id(search), decision, cost_of(used, prices), hardware_of(used)
                )
