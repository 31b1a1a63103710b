"""The cells and sentences that the terminal and the page share."""

from collections.abc import Iterator, Mapping
from typing import Any

Summary = Mapping[str, Any]
HEADINGS = ("arm", "budget", "accuracy %", "95% interval", "output tokens", "total tokens", "calls")


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def number(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


def short(digest: str | None) -> str:
    return (digest or "none")[:12]


def title(summary: Summary) -> str:
    repeats = f", {summary['repeats']} repeats" if summary["repeats"] > 1 else ""
    data = summary["data"]
    source = data["path"] if data["name"] == "file" else data["name"]
    model = summary["models"]["generator"]["name"]
    return f"{model}: {summary['questions']} questions of {source}{repeats}"


def cells(row: Mapping[str, Any]) -> list[str]:
    return [
        row["arm"],
        str(row["budget"]),
        percent(row["accuracy"]),
        f"{100 * row['accuracy_low']:.0f}–{100 * row['accuracy_high']:.0f}",
        number(row["output_tokens"]),
        number(row["total_tokens"]),
        number(row["model_calls"], 1),
    ]


def verdict_cell(summary: Summary, row: Mapping[str, Any], axis: str) -> str:
    for verdict in summary["verdicts"]:
        if (verdict["arm"], verdict["budget"], verdict["axis"]) == (
            row["arm"],
            row["budget"],
            axis,
        ):
            gap = f"{100 * verdict['difference']:+.1f} " if "difference" in verdict else ""
            return f"{gap}{verdict['verdict']}{'*' if verdict['depends_on_parser'] else ''}"
    return ""


def verdict_sentences(summary: Summary) -> Iterator[str]:
    """For each arm at its full budget, on the output axis."""
    rows = {row["arm"]: row for row in summary["rows"]}
    on_axis = (verdict for verdict in summary["verdicts"] if verdict["axis"] == "output_tokens")
    for arm, verdict in {verdict["arm"]: verdict for verdict in on_axis}.items():
        cost = number(rows[arm]["output_tokens"])
        lead = f"At {cost} output tokens a question, {arm}@{verdict['budget']}"
        if "difference" not in verdict:
            yield f"{lead} has no match: {verdict['against']} was not run at that cost."
            continue
        gap, low, high = (verdict[key] for key in ("difference", "low", "high"))
        place = (
            f"{percent(abs(gap))} points {'above' if gap > 0 else 'below'}" if gap else "level with"
        )
        interval = "no interval" if low is None else f"{percent(low)} to {percent(high)}"
        against = f"{verdict['against']}@{round(verdict['samples'], 1):g}"
        yield f"{lead} is {place} {against} ({interval}): {verdict['verdict']}."


def caveats(summary: Summary) -> Iterator[str]:
    for guard in summary["guards"]:
        if guard["status"] != "passed":
            yield f"Guard {guard['guard']} {guard['status']}: {guard['message']}"
    for entry in summary["sensitivity"]:
        for flip in flips(entry):
            yield f"* Under the {entry['parser']['path']} parser, {flip}."
    for rule, score in (summary["imported"] or {}).get("own_scores", {}).items():
        yield f"The log's own score under {rule} is {percent(score)}%."
    if len(summary["hardware"]) > 1:
        yield "These calls ran on different hardware; times that would mix it are left out."


def flips(entry: Mapping[str, Any]) -> list[str]:
    verdicts = [
        f"{flip['arm']}@{flip['budget']} on {flip['axis'].replace('_', ' ')} "
        f"is {flip['now']}, not {flip['was']}"
        for flip in entry["verdict_flips"]
    ]
    ranks = [f"{flip['was']} becomes {flip['now']}" for flip in entry["ranking_flips"]]
    return verdicts + ranks


def provenance(summary: Summary) -> dict[str, str]:
    facts = {
        "run": summary["run"],
        "parser": f"{summary['parser']['hash']} ({summary['parser']['path']})",
        "slice": summary["slice"],
        "prompts": summary["prompts"] or "not recorded",
    }
    if origin := summary["imported"]:
        facts["imported from"] = f"{origin['file']} ({origin['tool']}, {origin['hash']})"
    for role, model in summary["models"].items():
        sources = (model[part] for part in ("source", "adapter") if part in model)
        named = [
            f"{source['name']} at {source['revision'] or source['files']}" for source in sources
        ]
        if server := model.get("server"):
            named.append(f"on a server as {server['profile']['model']}")
        facts[role] = " + ".join(named) or model["name"]
    facts["engine"] = ", ".join(
        f"{key} {value}" for key, value in summary["engine"].items() if value
    )
    facts["ran on"] = "; ".join([*summary["hardware"], *summary["software"]]) or "not recorded"
    return facts
