"""A plan in the terminal."""

from tallybench.report.terminal import print_table, say
from tallybench.report.wording import listed, number, percent
from tallybench.store.summary import Record


def print_plan(plan: Record) -> None:
    for kind, text in plan["prompts"].items():
        say(f"── {kind} ──", "bold")
        say(f"{text}\n")
    bills = {f"{arm}, if run alone": bill for arm, bill in plan["arms"].items()}
    bills |= {"all, sharing calls": plan["total"], "cached": plan["cached"], "to pay": plan["new"]}
    columns = {"model_calls": ("calls", 0), "output_tokens": ("output tokens", 0)}
    columns |= {"total_tokens": ("total tokens", 0), "engine_seconds": ("engine seconds", 0)}
    columns |= {"money": ("money", 2)}
    known = {key: column for key, column in columns.items() if plan["total"][key] is not None}
    rows = [
        [name, *(number(bill[key], digits) for key, (_, digits) in known.items())]
        for name, bill in bills.items()
    ]
    most = "At most " * plan["stops_when_settled"]
    repeats = f", each run {plan['repeats']} times" * (plan["repeats"] > 1)
    pools = "".join(f", about {size} samples in {arm}" for arm, size in plan["pools"].items())
    say(f"{most}{plan['questions']} questions{repeats}{pools}\n", "bold")
    print_table(("", *(heading for heading, _ in known.values())), rows)
    scaled = plan["rehearsed_questions"] < plan["questions"]
    basis = f" The totals are scaled up from {plan['rehearsed_questions']} questions." * scaled
    say(f"\nThe lengths of new calls are estimated from {plan['lengths_from']}.{basis}")
    if pilot := plan["pilot"]:
        gaps = [f"{percent(gap)} for {name}" for name, gap in pilot["smallest_differences"].items()]
        say(
            f"Going by the {pilot['questions']} questions in results/, this run would resolve a "
            f"difference of this many points four times in five: {listed(gaps)}."
        )
    else:
        gap = plan["smallest_difference"]
        reach = "no difference" if gap is None else f"differences from about {100 * gap:.0f} points"
        say(
            f"If two methods disagree on {plan['assumed_disagreement']:.0%} of the questions, this "
            f"run can resolve {reach}. After a small run, `plan` uses that run's variances instead."
        )
    if split := plan["split"]:
        say(
            f"The best use of {number(split['tokens'])} output tokens is data.size "
            f"{split['questions']}, {split['samples']} samples and repeats {split['repeats']}. "
            f"That would resolve a difference of {percent(split['smallest_difference'])} points in "
            "every main comparison."
        )
