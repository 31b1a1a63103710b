"""Audits and rescorings in the terminal."""

import json
from textwrap import shorten

from rich.text import Text

from tallybench.audit.rescore import Rescoring
from tallybench.errors import printable
from tallybench.report import wording
from tallybench.report.terminal import print_table, say
from tallybench.store.summary import Record

_EXAMPLES, _TREE_TEXT = 8, 70


def print_audit(audit: Record) -> None:
    row, parser = audit["figure"], audit["parser"]
    accuracy, low, high = (wording.percent(row[f"accuracy{end}"]) for end in ("", "_low", "_high"))
    say(
        f"{row['arm']}@{row['budget']}: {accuracy}% of {row['questions']} questions "
        f"({low} to {high}), {wording.number(row['output_tokens'])} output tokens per question",
        "bold",
    )
    source = audit["recomputed_from"]
    say(f"Every file matches its hash, and this figure was worked out again from the {source}.")
    if len(mix := row.get("mix", {})) > 1:
        shares = [f"{name} on {wording.percent(share)}%" for name, share in mix.items()]
        say(f"It is the baseline at that cost: {wording.listed(shares)} of the questions.")
    elif mix:
        say(f"It is the accuracy of {min(mix)}, averaged over orders of the pool.")
    elif row.get("averaged"):
        drawn = wording.percent(row["accuracy_as_drawn"])
        say(f"It is an average over orders of the pool. In the order as drawn, it is {drawn}%.")
    if row.get("tuned_to"):
        say(
            "Each question is scored with the setting that other questions chose. All of them "
            f"together choose `{row['setting']}`, whose texts are counted below."
        )
    if audit["compared_with"]:
        say(f"Its verdict compares it with {audit['compared_with']}, which can be audited too.")
    if audit["recomputed_from"] == "stored decisions":
        say("This arm is a user's file; --run-arms executes it to check the decisions too.")
    if audit["search_consulted_parser"]:
        say("This arm's search consulted the parser, so another parser could change its calls too.")
    say()
    checkout = audit["git"]
    changes = ", with uncommitted changes" if checkout["uncommitted_changes"] else ""
    facts = {
        "run": audit["run"],
        "parser": "",
        "parser commit": parser["commit"] or "never committed, in any history at hand",
        **wording.provenance(audit),
        "scored at": f"{checkout['commit'] or 'no commit'}{changes}",
    }
    for name, value in facts.items():
        say(f"{name:<14}{value}")
    say("settings")
    for name, value in audit["settings"].items():
        say(f"  {name:<14}{json.dumps(value)}")
    say()
    counts = [(rule, "answer", count) for rule, count in audit["rules"].items()]
    counts += [(reason, "no answer", count) for reason, count in audit["failure_reasons"].items()]
    print_table(("rule", "gave", "texts"), [[*map(str, entry)] for entry in counts], 2)
    for failure in audit["failures"][:_EXAMPLES]:
        say(
            f"No answer in {failure['call']} of question {failure['question']}: {failure['reason']}"
        )
    say(f"\nThe parser's source ({len(parser['source'].splitlines())} lines): add --source.")


def print_question(question: Record) -> None:
    say(f"\nQuestion {question['id']}, gold {question['gold']}", "bold")
    say(question["text"])
    for repeat in question["repeats"]:
        for call in repeat["calls"]:
            read = f"{call['parsed'] or 'no answer'} ({call['rule']})" if call["rule"] else "a step"
            cut = ", cut off" if call["finish"] == "length" else ""
            say(f"\n{call['call']}: {read}{cut}", "bold")
            say(_marked(call["text"], call["span"]))
            if call["cut"]:
                say(wording.cut_note(call["cut"]), "dim")
        for tool in repeat["tool_calls"]:
            say(f"\n{tool['call']}: {json.dumps(tool['outcome'], ensure_ascii=False)}")
        if repeat["tree"]:
            say("\nThe tree", "bold")
            for depth, heading, text, _ in wording.tree_lines(repeat["tree"]):
                say(f"{'  ' * (depth - 1)}{heading}: {shorten(text, _TREE_TEXT)}")
        votes = ", ".join(f"{answer} × {count}" for answer, count in repeat["votes"].items())
        outcome = "right" if repeat["right"] else "wrong"
        say(f"\nVotes in repeat {repeat['repeat']}: {votes or 'none'}")
        answer = repeat["answer"] or "no answer"
        say(f"Decision of {question['decided_by']}: {answer} ({outcome})", "bold")
        if "chance_right" in repeat:
            say(
                f"Over orders of the pool, it is right "
                f"{wording.percent(repeat['chance_right'])}% of the time."
            )
        if repeat["details"]:
            say(json.dumps(repeat["details"]))


def _marked(text: str, span: tuple[int, int] | None) -> Text:
    """With brackets as well as colour, which a pipe would lose."""
    if span is None:
        return Text(printable(text))
    before, answer, after = (
        printable(part) for part in (text[: span[0]], text[slice(*span)], text[span[1] :])
    )
    return Text.assemble(before, (f"⟦{answer}⟧", "reverse"), after)


def print_rescore(result: Rescoring) -> None:
    others = result.parsers
    parsers = [result.parser | {"path": "as run"}, *(other.parser for other in others)]
    headings = [f"{parser['path']}\n{wording.short(parser['hash'])}" for parser in parsers]
    columns = [{(r["arm"], r["budget"]): r["accuracy"] for r in other.rows} for other in others]
    rows = [
        [
            row.arm,
            str(row.budget),
            *map(wording.percent, [row.accuracy, *(c[row.arm, row.budget] for c in columns)]),
        ]
        for row in result.rows
    ]
    print_table(("arm", "budget", *headings), rows)
    if result.newer_statistics:
        say("\nThese follow today's statistics, so they can differ from the run's own report.")
    for other in others:
        changed = other.changed_samples
        texts = "1 text" if len(changed) == 1 else f"{len(changed)} texts"
        say(f"\n{other.parser['path']} reads {texts} differently.", "bold")
        for entry in changed[:_EXAMPLES]:
            was, now = (f"{entry[k] or 'no answer'} ({entry[f'{k}_rule']})" for k in ("was", "now"))
            say(f"  {entry['question']} {entry['call']}: {was} -> {now}")
        if len(changed) > _EXAMPLES:
            say("  … --json lists them all.")
        for flip in wording.flips(other) or ["No ranking, verdict or advice changes."]:
            say(f"  {flip}")
    for arm in result.search_held_fixed:
        say(
            f"\n{arm} read answers while it searched, so another parser would have led to other "
            "calls. Its search is held fixed here, and changes to its verdicts are not listed."
        )
    for arm in result.arms_left_out:
        say(f"\n{arm} is a user's file and is left out; --run-arms executes it.")


def print_found(found: list[Record]) -> None:
    rows = [
        [
            *(entry[key] for key in ("mlflow_run", "date", "model")),
            f"{entry['arm']}@{entry['budget']}",
            wording.short(entry["parser"]),
            f"{100 * entry['accuracy']:.2f}",
        ]
        for entry in found
    ]
    print_table(("MLflow run", "date (UTC)", "model", "figure", "parser", "accuracy %"), rows, 5)
