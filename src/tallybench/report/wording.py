"""The cells and sentences that the terminal and the page share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from tallybench.store.summary import Comparison, Point, Ratio, Record, Sensitivity, Summary

_FLIPS_SHOWN = 2
ANSWERS_GIVEN = "The answers came with the file, and no parser of ours read them."


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def points(gap: float) -> str:
    return f"{100 * gap:+z.1f}".replace("-", "−")


def span(low: float, high: float) -> str:
    return f"{100 * low:.0f}–{100 * high:.0f}"


def gap_span(low: float | None, high: float | None) -> str | None:
    return None if low is None or high is None else f"{points(low)} to {points(high)}"


def roughly(count: int) -> str:
    return number(float(f"{count:.2g}"))


def axis_name(axis: str) -> str:
    return {"flops": "FLOPs", "model_calls": "calls"}.get(axis, axis.replace("_", " "))


def axis_kind(axis: str) -> str:
    """As `--axis` and the names of exported files spell it."""
    return axis.removesuffix("_tokens").removeprefix("model_")


def amount(value: float | None, axis: str) -> str:
    """Tokens are whole numbers, while FLOPs and money are very large and very small."""
    if value is not None and axis in ("flops", "money"):
        return f"{value:.3g}"
    return number(value, 1 if axis == "model_calls" else 0)


def cost(value: float | None, axis: str) -> str:
    return f"{amount(value, axis)} {'in money' if axis == 'money' else axis_name(axis)}"


def label(row: Point) -> str:
    return f"{row.arm}{'†' * row.replay}"


def today() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d} (UTC)"


def stamp(summary: Summary) -> str:
    return f"tallybench run {summary.run}, parser {summary.parser['hash']}"


def number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


def short(digest: str | None) -> str:
    return (digest or "none")[:12]


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def title(summary: Summary) -> str:
    repeats = f", {summary.repeats} repeats" if summary.repeats > 1 else ""
    return f"{summary.model}: {summary.questions} questions of {summary.source}{repeats}"


def verdict_word(verdict: Comparison) -> str:
    marks = "*" * bool(verdict.depends_on_parser) + "‡" * bool(verdict.truncation_differs)
    return f"{verdict.verdict}{marks}"


def verdict_cell(verdict: Comparison | None) -> str:
    if verdict is None or verdict.difference is None:
        return verdict.verdict if verdict else ""
    interval = gap_span(verdict.low, verdict.high) or "no interval"
    return f"{points(verdict.difference)} ({interval}) {verdict_word(verdict)}"


def ratio(needed: Ratio) -> str:
    """Of the baseline's cost to an arm's. An open end means more than its whole pool."""
    ends = f"{needed.low:.2f} to {needed.high:.2f}" if needed.high else f"{needed.low:.2f} or more"
    return f"{f'{needed.ratio:.2f}' if needed.ratio else 'never'} ({ends})"


def verdict_sentence(verdict: Comparison, spent: float | None) -> tuple[str, str]:
    """The finding, and what the reader should know about it."""
    lead = f"At {cost(spent, verdict.axis)} per question, {verdict.figure}"
    if (gap := verdict.difference) is None:
        return f"{lead} has no match", f"{verdict.against} was not run at that cost."
    size, interval = percent(abs(gap)), gap_span(verdict.low, verdict.high) or "no interval"
    place = "level with" if size == "0.0" else f"{size} points {'above' if gap > 0 else 'below'}"
    return f"{lead} is {place} {verdict.cited} ({interval})", " ".join(_verdict_notes(verdict))


def _verdict_notes(verdict: Comparison) -> Iterator[str]:
    against = verdict.against
    if verdict.cheaper and (verdict.difference or 0) < 0:
        yield f"It costs less than {verdict.cited}, so it is never called worse."
    if (needed := verdict.tokens_needed) and needed.ratio:
        cost = axis_name(verdict.axis)
        yield f"To be as accurate, {against} needs {ratio(needed)} times its {cost}."
    elif needed:
        yield f"{against} is not this accurate at any cost that was run."
    for saving, what in (
        (verdict.saving_against_pool, "the full pool"),
        (verdict.saving_against_best_vote, "the cheapest fixed vote that is as accurate"),
    ):
        if saving:
            share = f"{percent(saving.share)}% ({percent(saving.low)} to {percent(saving.high)})"
            yield f"Against {what}, {saving.against}, it saves {share.replace('-', '−')}."
    if needs := verdict.to_resolve:
        count = roughly(needs.questions)
        yield f"About {count} questions would resolve a gap of {percent(needs.gap)} points."
    if rates := verdict.truncation_differs:
        own, other = percent(rates["arm"]), percent(rates["against"])
        yield f"The length cap cut off {own}% of its texts and {other}% of {against}'s."
    if parsers := verdict.depends_on_parser:
        yield f"The {' and '.join(parsers)} parser would change this verdict."


def footnotes(summary: Summary) -> Iterator[str]:
    if any(row.replay for row in summary.rows):
        yield "† Replayed: this was worked out from the stored samples, and made no new calls."
    if any(row.tuned_to for row in summary.rows):
        yield "A tuned rule scores each question with the setting that other questions chose."
    if any(verdict.depends_on_parser for verdict in summary.verdicts):
        yield "* Another shipped parser would change this verdict."
    if any(verdict.truncation_differs for verdict in summary.verdicts):
        yield "‡ decoding.max_tokens cut off clearly more of one arm's texts than of the other's."
    if second := [row.arm for row in summary.at_full_budget if row.model != "generator"]:
        yield f"The second model wrote all the tokens of {', '.join(second)}."


def caveats(summary: Summary) -> Iterator[str]:
    for guard in summary.guards:
        if guard["status"] != "passed":
            yield f"Guard {guard['guard']} {guard['status']}: {guard['message']}"
        elif guard["guard"] == "filtered":
            yield guard["message"]
    if "verifier" in summary.models:
        yield "The verifier reads tokens and writes none, so output tokens leave its cost out."
    for model in summary.models.values():
        yield from model.get("server", {}).get("notes", ())
    for entry in summary.sensitivity:
        if found := flips(entry):
            more = f", and {len(found) - _FLIPS_SHOWN} more" * (len(found) > _FLIPS_SHOWN)
            shown = "; ".join(found[:_FLIPS_SHOWN])
            yield f"Under the {entry.parser['path']} parser, {shown}{more}."
    yield from _of_import(summary.imported or {})
    if len(summary.hardware) > 1:
        yield "These calls ran on different hardware; times that would mix it are left out."
    if summary.is_format_2:
        yield (
            "These are the figures that an earlier tallybench reported. `tallybench rescore --out "
            "DIR` scores the same samples under today's statistics."
        )


def _of_import(origin: Record) -> Iterator[str]:
    for rule, score in origin.get("own_scores", {}).items():
        yield f"The log's own score under {rule} is {percent(score)}%."
    if origin.get("answers_given"):
        yield ANSWERS_GIVEN
    if origin.get("rewards"):
        yield "Rewards came with the samples, so no cost includes the reward model."
    if count := origin.get("without_tokens"):
        yield f"The file gives 0 output tokens for {count:,} samples, which are charged as it says."


def guard_count(summary: Summary) -> str:
    counts = Counter(guard["status"] for guard in summary.guards)
    if counts["passed"] == len(summary.guards):
        return "Every guard passed"
    failed = (
        f"{counts['failed']} of {len(summary.guards)} guards" if counts["failed"] else "No guard"
    )
    unverified = f", and {counts['unverified']} could not be verified" * bool(counts["unverified"])
    return f"{failed} failed{unverified}"


def flips(entry: Sensitivity) -> list[str]:
    def demand(flip: Record) -> str:
        if flip["reaching"]:
            return f" for {percent(flip['reaching'])}%"
        return f" within {cost(flip['within'], flip['axis'])}" if flip["within"] else ""

    advice = [
        f"the advice{demand(flip)} is {flip['now'] or 'nothing'}, not {flip['was']}"
        for flip in entry.advice_flips
    ]
    verdicts = [
        f"{flip['arm']}@{flip['budget']} on {axis_name(flip['axis'])} "
        f"is {flip['now']}, not {flip['was']}"
        for flip in entry.verdict_flips
    ]
    ranks = [f"{flip['was']} becomes {flip['now']}" for flip in entry.ranking_flips]
    return advice[:1] + verdicts + ranks + advice[1:]


def provenance(summary: Record) -> dict[str, str]:
    facts = {
        "run": summary["run"],
        "parser": f"{summary['parser']['hash']} ({summary['parser']['path']})",
        "slice": summary["slice"],
        "prompts": summary["prompts"] or "not recorded",
    }
    if kind := summary.get("answers"):
        libraries = (f"{name} {version}" for name, version in kind.get("libraries", {}).items())
        facts["answer kind"] = f"{kind['hash']} ({', '.join([kind['name'], *libraries])})"
    if origin := summary["imported"]:
        facts["imported from"] = f"{origin['file']} ({origin['tool']}, {origin['hash']})"
        if origin.get("answers_given"):
            facts["parser"] = ANSWERS_GIVEN
    for role, model in summary["models"].items():
        sources = (model[part] for part in ("source", "adapter") if part in model)
        named = [
            f"{source['name']} at {source['revision'] or source['files']}" for source in sources
        ]
        facts[role] = " + ".join(named) or model["name"]
        facts[role] += f" ({model['file']})" if "file" in model else ""
        if server := model.get("server"):
            facts[role] = f"{model['name']}, on a server as {server['profile']['model']}"
            facts[role] += f", version {server['version']}" if server.get("version") else ""
            facts[role] += f", with the tokenizer and template of {named[0]}" if named else ""
    facts["engine"] = ", ".join(
        f"{key} {value}" for key, value in summary["engine"].items() if value
    )
    facts["ran on"] = "; ".join([*summary["hardware"], *summary["software"]]) or "not recorded"
    return facts


def cut_note(cut: Record) -> str:
    if cut["at"] is None:
        return "No step looked wrong, so this draft was not cut."
    flag = "an error is suspected" if cut["flagged"] else "not flagged"
    return f"Cut after {cut['kept']} of {cut['steps']} steps: {flag}."


class TreeLine(NamedTuple):
    depth: int
    facts: str
    text: str
    leads_to_choice: bool


def tree_lines(tree: Sequence[Record], parent: int | None = None) -> Iterator[TreeLine]:
    """Depth first."""
    checks = {True: ", confirmed", False: ", not confirmed", None: ""}
    for number, node in enumerate(tree):
        if node["parent"] == parent:
            below = list(tree_lines(tree, number))
            action = f"{node['action']} ({node['does']})" if "does" in node else node["action"]
            facts = f"{action} → {node['answer'] or 'no answer'}{checks[node['survived']]}"
            facts += (
                f", reward {node['reward']:.3g}, visits {node['visits']}"
                + ", chosen" * node["chosen"]
            )
            on_path = node["chosen"] or any(line.leads_to_choice for line in below)
            yield TreeLine(node["depth"], facts, node["text"], on_path)
            yield from below
