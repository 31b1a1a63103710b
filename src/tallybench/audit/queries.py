"""Queries on a finished run: what to use within a limit, and how one arm compares with another."""

from dataclasses import replace

from tallybench.scoring.run import StoredRun
from tallybench.scoring.scores import Scores, read_scores
from tallybench.statistics.advice import Adviser
from tallybench.statistics.envelope import Envelope
from tallybench.statistics.figures import Figure
from tallybench.statistics.savings import cost_to_keep_up
from tallybench.statistics.table import Table
from tallybench.statistics.verdicts import judge, pair, settle
from tallybench.store.summary import Advice, Comparison, Summary
from tallybench.types import Axis, TallyError
from tallybench.validation import suggest


def _adviser(table: Table, summary: Summary, axis: Axis) -> Adviser:
    verdicts = summary.verdicts
    if summary.is_format_2 or axis not in summary.axes:
        axes = [*dict.fromkeys([*table.rules.axes, axis])]
        verdicts = judge(table.field, replace(table.rules, axes=axes))[1]
    return Adviser(table.field, verdicts, table.rules, axis)


def advice_by_cost(run: StoredRun, summary: Summary, scores: Scores) -> dict[Axis, list[Advice]]:
    """The advice at every limit. A format 2 run has none, since it keeps its own numbers."""
    if summary.is_format_2:
        return {}
    table = Table(run, scores, summary.rows)
    return {axis: _adviser(table, summary, axis).at_every_cost() for axis in summary.axes}


def advise(
    run: StoredRun, summary: Summary, axis: Axis, budget: float | None, percent: float | None
) -> Advice:
    if budget is not None and percent is not None:
        raise TallyError("Give either --budget or --accuracy.")
    if percent is not None and 0 < percent < 1:
        raise TallyError(f"--accuracy is in percent: did you mean {100 * percent:g}?")
    adviser = _adviser(Table(run, read_scores(run), summary.rows), summary, axis)
    if not adviser.candidates:
        raise TallyError(f"This run has no measured {axis} for any method that could be advised.")
    if found := adviser.within(budget) if percent is None else adviser.reaching(percent / 100):
        return found
    cheapest = adviser.candidates[0].mean_costs[axis]
    best = max(figure.accuracy for figure in adviser.eligible)
    raise TallyError(
        f"Nothing in this run does that: its costs start at {cheapest:,.4g}, and the best accuracy "
        f"that can be relied on is {100 * best:.1f}%."
    )


def versus(
    run: StoredRun, summary: Summary, first: str, second: str, axis: Axis
) -> tuple[Comparison, float]:
    """`first` against the baseline that `second` makes, and the cost at which they were matched.

    If `first` is a whole arm and the dearer one, the two change places so that there is a match.
    """
    table = Table(run, read_scores(run), summary.rows)
    own, other = _figures(table, first), _figures(table, second)
    if any(axis not in figure.mean_costs for figure in (*own, *other)):
        raise TallyError(f"This run has no measured {axis}.")
    if "@" in second and "@" in first:
        raise TallyError("Give a budget for one arm at most: the other is taken at the same cost.")
    dearer = own[-1].mean_costs[axis] > other[-1].mean_costs[axis]
    if "@" in second or ("@" not in first and dearer):
        own, other = other, own
    baseline = Envelope(sorted(other, key=lambda figure: figure.mean_costs[axis]), axis)
    (found,) = settle([pair(own[-1], baseline)], table.rules)
    found.parser = summary.parser["hash"]
    found.tokens_needed = (
        cost_to_keep_up(own[-1], baseline, found.critical) if found.critical else None
    )
    return found, own[-1].mean_costs[axis]


def _figures(table: Table, name: str) -> list[Figure]:
    label, _, budget = name.partition("@")
    labels = [*dict.fromkeys(figure.label for figure in table.figures)]
    if label not in labels:
        raise TallyError(f"The run has no arm '{label}'; {suggest(label, labels)}")
    if not (found := [f for f in table.budgets_of(label) if not budget or f.name == name]):
        raise TallyError(f"The run has no figure '{name}'.")
    return found
