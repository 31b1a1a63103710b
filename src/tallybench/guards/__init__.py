"""Checks on the samples, before any number is computed from them. They need no gold."""

from collections.abc import Mapping
from typing import Any

from tallybench.evaluation.outcomes import Searches
from tallybench.guards.completeness import Completeness
from tallybench.guards.expectations import Validator
from tallybench.guards.independence import Independence
from tallybench.guards.rates import Rates
from tallybench.settings import Settings
from tallybench.store.scores import ParsedRun
from tallybench.types import TallyError


def run_guards(
    searches: Searches,
    answers: ParsedRun,
    questions: list[str],
    pools: Mapping[str, int | None],
    settings: Settings,
) -> list[dict[str, Any]]:
    """Each guard's status: passed, failed or unverified. `pools`: each arm's sample count."""
    guards = (
        Completeness(questions, pools, settings.repeats),
        Rates(answers, settings.guards),
        Independence(),
    )
    for of_question in searches:
        for guard in guards:
            guard.observe(of_question)
    validator = Validator()
    return [finding for guard in guards for finding in guard.findings(validator)]


def enforce(findings: list[dict[str, Any]]) -> None:
    if failed := [finding for finding in findings if finding["status"] == "failed"]:
        reasons = " ".join(f"[{finding['guard']}] {finding['message']}" for finding in failed)
        raise TallyError(f"A guard failed; every generated call is kept. {reasons}")
