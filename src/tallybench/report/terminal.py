"""Tables in the terminal. Every cell is plain text, never markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tallybench.errors import printable
from tallybench.report import wording


def say(text: str | Text = "", style: str = "") -> None:
    Console().print(
        text if isinstance(text, Text) else Text(printable(text), style), soft_wrap=True
    )


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for column, heading in enumerate(headings):
        table.add_column(
            Text(printable(heading)), justify="left" if column < text_columns else "right"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # As wide as it needs: a figure cut short to fit would be a wrong figure.
    Console(width=10_000).print(table)


def print_summary(summary: wording.Summary) -> None:
    say(wording.title(summary), "bold")
    say()
    headings = [heading.replace(" ", "\n") for heading in wording.HEADINGS]
    rows = [wording.cells(row) for row in summary["rows"]]
    if summary["verdicts"]:
        headings.append(f"against {summary['verdicts'][0]['against']} at\nequal output")
        for cells, row in zip(rows, summary["rows"], strict=True):
            cells.append(wording.verdict_cell(summary, row, "output_tokens"))
    print_table(headings, rows)
    say()
    for sentence in wording.verdict_sentences(summary):
        say(sentence)
    for caveat in wording.caveats(summary):
        say(caveat, "yellow")
    passed = sum(guard["status"] == "passed" for guard in summary["guards"])
    say(
        f"Costs are means a question. {passed} of {len(summary['guards'])} guards passed. "
        f"Run {summary['run']}, parser {wording.short(summary['parser']['hash'])}.",
        "dim",
    )
