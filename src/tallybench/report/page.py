"""report.html: a run's answer, and all that lies behind it."""

from pathlib import Path

from msgspec.structs import replace

from tallybench.audit.queries import advice_by_cost
from tallybench.files import write_bytes
from tallybench.report import browser, terms, wording
from tallybench.report.answer import advice_sentence, answer
from tallybench.report.plots import plots_of
from tallybench.report.rendering import render_page
from tallybench.report.styles import colours
from tallybench.report.tables import tables_of
from tallybench.scoring.run import StoredRun
from tallybench.scoring.scores import Scores, read_scores
from tallybench.settings import Settings
from tallybench.store.run import RunFolder
from tallybench.store.summary import Summary
from tallybench.validation import validate


def page_of(results: RunFolder) -> str:
    summary = results.read_summary()
    settings = validate(Settings, results.read_manifest()["settings"], results.manifest.name)
    run = StoredRun(results, settings, run_user_arms=False)
    scores = read_scores(run)
    reader = browser.Browser(run, summary, scores)
    advice = summary.advice and advice_sentence(summary.advice, summary)
    main_arms = [row.arm for row in summary.at_full_budget if not row.variant]
    palette = colours(summary)
    data = {"colours": palette, "chips": main_arms, "advice": _advice_steps(run, summary, scores)}
    return render_page(
        "page.html",
        plots_of(summary),
        summary.axes,
        ["limit.js", "questions.js"],
        data | {"questions": (questions := reader.questions()), "all": summary.questions},
        summary=summary,
        advice=advice,
        findings=[sentence for sentence in answer(summary) if sentence != advice],
        methods=terms.methods_of(run, summary),
        terms=terms.terms_of(summary),
        colours=palette,
        main_arms=main_arms,
        listed={row.figure for row in summary.at_full_budget},
        tables=tables_of(summary),
        kept=len(questions),
        ranked_by=reader.ranked_by,
        most_texts=browser.MOST_TEXTS,
        facts={
            "page written": wording.today(),
            "questions": terms.slice_in_words(settings, summary),
            **wording.provenance(results.read_summary_json()),
        },
        settings=settings.model_dump_json(indent=1),
    )


def _advice_steps(
    run: StoredRun, summary: Summary, scores: Scores
) -> dict[str, list[tuple[float, str]]]:
    """For each axis: from which limit on which sentence holds."""
    return {
        wording.axis_kind(axis): [
            (advice.within or 0, advice_sentence(replace(advice, within=None), summary))
            for advice in steps
        ]
        for axis, steps in advice_by_cost(run, summary, scores).items()
    }


def write_page(results: RunFolder, path: Path | None = None) -> None:
    write_bytes(path or results.page, page_of(results).encode(errors="backslashreplace"))
