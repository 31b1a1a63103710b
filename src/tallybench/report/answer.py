"""The answer in a few plain sentences: does voting help, what to use, and what to run next."""

from tallybench.report.wording import cost, gap_span, listed, percent, points, span
from tallybench.store.summary import ANY_RULE, Advice, Comparison, Point, Saving, Summary

_GAINS = {
    "better": "Voting helps",
    "worse": "Voting hurts",
    "same": "Voting makes no real difference",
    "unresolved": "These {questions} questions cannot tell whether voting helps",
}


def answer(summary: Summary) -> list[str]:
    sentences = (
        _voting(summary),
        advice_sentence(summary.advice, summary) if summary.advice else None,
        _stopping(summary),
        _next_step(summary),
    )
    return list(filter(None, sentences))


def _voting(summary: Summary) -> str | None:
    found = next(
        (v for v in summary.headline if summary.baseline and v.arm == summary.baseline.arm), None
    )
    if found is None or found.difference is None:
        return None
    side = "more" if found.difference >= 0 else "less"
    return (
        f"{_GAINS[found.verdict].format(questions=summary.questions)}: a vote of {found.budget} "
        f"samples scores {percent(abs(found.difference))} points {side} than one sample (95% "
        f"interval {gap_span(found.low, found.high)})."
    )


def advice_sentence(advice: Advice, summary: Summary | None = None) -> str:
    """Without a summary, the advice is across runs."""
    lead = "Use"
    if advice.within is not None:
        lead = f"Within {cost(advice.within, advice.axis)} per question, use"
    elif advice.reaching is not None:
        lead = f"To reach {percent(advice.reaching)}% most cheaply, use"
    what = advice.figure
    if row := summary and next((r for r in summary.rows if r.figure == what and r.tuned_to), None):
        what = f"{_rule_of(row)} ({what})"
    if summary and summary.baseline and advice.arm == summary.baseline.arm:
        what = (
            f"a vote of {advice.budget} samples ({what})"
            if advice.budget > 1
            else f"one sample ({what})"
        )
    low, high = advice.accuracy_low, advice.accuracy_high
    interval = "" if low is None or high is None else f" (95% interval {span(low, high)})"
    scores = (
        f"{percent(advice.accuracy)}%{interval} for {cost(advice.cost, advice.axis)} per question"
    )
    return f"{lead} {what}, which scores {scores}{_grounds(advice, summary)}."


def _grounds(advice: Advice, summary: Summary | None) -> str:
    if advice.reaching is not None or advice.accuracy_low is None:
        return ""
    if advice.reason == "better":
        return f"; it is shown to beat {advice.instead_of}"
    if advice.reason == "cheaper":
        return f"; it is shown to be as good as {advice.instead_of}, for less"
    if advice.undecided:
        higher = listed(advice.undecided)
        return f"; {higher} scored higher, but the evidence is too weak to advise that"
    if not summary or len(summary.at_full_budget) > 1:
        return "; no other method is shown to beat it"
    return ""


def _rule_of(row: Point) -> str:
    return f"the stopping rule {str(row.tuned_to).partition('-')[0]} with `{row.setting}`"


def _stopping(summary: Summary) -> str | None:
    """For whoever wants the whole pool's accuracy for less."""
    row = next((row for row in summary.rows if row.variant == ANY_RULE), None)
    found = row and summary.verdict_of(row, summary.axis)
    if not (row and found and (of_pool := found.saving_against_pool)):
        return None
    sentence = (
        f"To stay near the accuracy of all {row.budget} samples for less, use {_rule_of(row)}. On "
        f"questions that had no part in the choice, that scores {percent(row.accuracy)}% "
        f"({points(of_pool.accuracy_difference)} points) and {_saves(of_pool)} than the whole pool"
    )
    if of_vote := found.saving_against_best_vote:
        sentence += f", and {_saves(of_vote)} than the cheapest vote as accurate, {of_vote.against}"
    unpaid = " That leaves out the cost of the rewards." * ("reward" in str(row.tuned_to))
    return f"{sentence}.{unpaid}"


def _saves(saving: Saving) -> str:
    return f"costs {percent(abs(saving.share))}% {'less' if saving.share >= 0 else 'more'}"


def _next_step(summary: Summary) -> str | None:
    if not (open_ones := [found for found in summary.headline if not found.settled]):
        return None
    count = f"{len(open_ones)} of the {len(summary.headline)} main comparisons"
    lead = f"{count} {'is' if len(open_ones) == 1 else 'are'} unresolved"
    if len(summary.headline) == 1:
        lead = "That comparison is unresolved"
    if summary.imported or summary.standalone:
        goal = "it" if len(open_ones) == 1 else "the first of them"
        return f"{lead}, and about {_nearest(open_ones):,} questions would be needed for {goal}."
    if summary.questions < (summary.available or 0):
        if summary.looks:
            command = "tallybench set data.token_limit=null && dvc repro"
            return f"{lead} at the token limit, so run `{command}`."
        size = min(summary.available or 0, max(2 * summary.questions, _nearest(open_ones)))
        return f"{lead}; for more questions, run `tallybench set data.size={size} && dvc repro`."
    if summary.source == "starter":
        command = "tallybench use gsm8k-cpu && dvc repro"
        return f"{lead} on all of the starter questions, so run `{command}`."
    more = f"tallybench set repeats={2 * summary.repeats + 1} && dvc repro"
    return f"{lead} on the whole data set; to narrow the intervals further, run `{more}`."


def _nearest(open_ones: list[Comparison]) -> int:
    """The questions that the nearest of them would take, to two digits."""
    needed = min(found.to_resolve.questions for found in open_ones if found.to_resolve)
    return int(float(f"{needed:.2g}"))
