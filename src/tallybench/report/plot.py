"""Accuracy against cost."""

import io
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from tallybench.report.wording import Summary

# Okabe and Ito's palette, which colour-blind readers can tell apart; markers differ as well.
_COLOURS = {"greedy": "#000000", "sc": "#0072B2", "stepback": "#D55E00", "rstar": "#009E73"}
_SPARE_COLOURS = ("#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "osD^vP<X>"


def colours(summary: Summary) -> dict[str, str]:
    """By label. A variant takes its arm's colour."""
    arms = {row["arm"]: row["arm"].partition("/")[0] for row in summary["rows"]}
    others = list(dict.fromkeys(arm for arm in arms.values() if arm not in _COLOURS))
    spare = {arm: _SPARE_COLOURS[place % len(_SPARE_COLOURS)] for place, arm in enumerate(others)}
    return {label: (_COLOURS | spare)[arm] for label, arm in arms.items()}


def accuracy_svg(summary: Summary, axis: str) -> str | None:
    """None if this cost was not measured."""
    rows = [row for row in summary["rows"] if row[axis]]
    if not rows:
        return None
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    for place, (label, colour) in enumerate(colours(summary).items()):
        points = [row for row in rows if row["arm"] == label]
        x = [row[axis] for row in points]
        y, low, high = (_percent(points, f"accuracy{end}") for end in ("", "_low", "_high"))
        axes.vlines(x, low, high, color=colour, alpha=0.25)
        style = "--" if "/" in label else "-"
        axes.plot(x, y, style, color=colour, marker=_MARKERS[place % len(_MARKERS)], label=label)
    axes.set(xscale="log", xlabel=f"{axis.replace('_', ' ')} a question", ylabel="accuracy (%)")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.2)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    text = io.StringIO()
    with mpl.rc_context({"svg.hashsalt": axis}):  # the same bytes each time
        figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()


def _percent(points: list[dict[str, Any]], key: str) -> list[float]:
    return [100 * row[key] for row in points]
