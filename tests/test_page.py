"""The report in a real browser."""

import json
import re
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import pytest
from scripted import ScriptedEngine, script
from tiny_models import save_checkpoint
from workspaces import RESULTS, row, tallybench, write_questions

from tallybench.arms.sc.options import Reducer, Rule
from tallybench.arms.sc.words import IN_WORDS
from tallybench.pipeline import steps
from tallybench.project.staleness import FROZEN
from tallybench.report import browser
from tallybench.report.page import write_page

HOSTILE = "</script><img src=x onerror=alert(1)> 😀 "
A4_WIDTH = 703  # pixels between the margins
MANY = {
    "greedy": {},
    "sc": {
        "samples": 8,
        "reducers": ["unnormalised", "normalised", "best_of_n", "cisc", "length_weighted",
                     "checked_vote"],
        "stopping": ["adaptive", "esc", "lead", "cges"],
    },
    "stepback": {"suffixes": 3, "controls": ["random", "first", "last"]},
    "rstar": {"rollouts": 4},
    "self_refine": {"rounds": 1},
    "budget_forcing": {},
}  # fmt: skip


@pytest.fixture
def page(chromium):
    """Opens the report. It must load nothing, and log no error."""

    @contextmanager
    def opened(report=None):
        if not report:
            write_page(RESULTS, report := Path("report.html"))
        address, trouble = report.resolve().as_uri(), []
        with chromium() as tab:
            for event in ("pageerror", "dialog"):
                tab.on(event, lambda what: trouble.append(what))
            tab.on("console", lambda said: said.type == "error" and trouble.append(said.text))
            tab.on("request", lambda r: r.url.startswith(address) or trouble.append(r.url))
            tab.set_default_timeout(10_000)
            tab.set_viewport_size({"width": 1280, "height": 720})
            tab.goto(address)
            yield tab
        assert not trouble

    return opened


def top(locator):
    return locator.evaluate("e => e.getBoundingClientRect().top")


def points(tab):
    found = tab.locator(".plot:visible").first.locator(".mark-symbol path")
    found.first.wait_for(state="attached")
    return found


def switch_to(tab, axis):
    box = tab.locator("nav").get_by_text(axis).bounding_box()
    tab.mouse.click(box["x"] + 9, box["y"] + 9)  # as a reader does, with no scrolling first


def fits_every_size(tab):
    for width in (390, 1024):
        tab.set_viewport_size({"width": width, "height": 700})
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        assert tab.locator(".links a:visible").count() == 5
        name = tab.locator("#table-costs td:visible").first
        left = name.bounding_box()["x"]
        tab.locator(".scroll:has(#table-costs)").evaluate("e => e.scrollLeft = 300")
        assert name.bounding_box()["x"] == pytest.approx(left, abs=1)
    tab.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    tab.emulate_media(media="print")
    too_wide = "all => all.filter(t => t.getBoundingClientRect().right > innerWidth).map(t => t.id)"
    assert tab.locator("table[id]").evaluate_all(too_wide) == []


def test_the_first_screen_says_what_to_use_and_what_the_methods_are(workspace, page):
    summary = workspace.run()
    with page() as tab:
        assert re.match(r"Use .* \(95% interval \d+–\d+\)", tab.inner_text(".advice"))
        lines = tab.locator(".methods dd:visible")
        assert lines.count() == 5
        assert all(0 < top(line) < 720 for line in lines.all())
        assert "plain majority vote" in lines.last.inner_text()
        assert "Every guard passed" in tab.inner_text("header")
        facts = tab.inner_text(".facts")
        assert re.search(r"20\d\d-\d\d-\d\d.*All 6 questions of questions.jsonl", facts, re.S)
        assert summary["parser"]["hash"] in facts
        assert tab.locator("#table-results tr:visible").count() == 1 + 5
        tab.check("#every")
        assert tab.locator("#table-results tr:visible").count() == 1 + len(summary["rows"])
        light = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        tab.emulate_media(color_scheme="dark")
        assert tab.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_every_reducer_and_rule_has_its_line():
    rules = [name for part in get_args(Rule) for name in get_args(part)]
    assert {*IN_WORDS} == {*get_args(Reducer), *rules}


def test_each_of_20_methods_can_be_found_read_and_hidden(workspace, page):
    workspace.set(arms=MANY, repeats=3)
    summary = workspace.run()
    with page() as tab:
        dots = points(tab)
        entries = tab.locator(".legend:visible").first.locator("label")
        looks = entries.evaluate_all("all => all.map(e => e.children[1].outerHTML)")
        assert len(looks) == len({*looks}) == 20
        for entry in entries.all():
            if not entry.inner_text().endswith("sc/cisc"):
                entry.locator("input").uncheck()
        own = [r for r in summary["rows"] if r["arm"] == "sc/cisc"]
        dots.nth(len(own)).wait_for(state="detached")
        assert dots.count() == len(own)
        dots.last.hover()
        shown = tab.inner_text("#vg-tooltip-element")
        assert "sc/cisc@8" in shown
        assert f"{100 * own[-1]['accuracy']:.1f}" in shown
        assert "SD over repeats" in tab.inner_text("#table-results")
        fits_every_size(tab)


def test_the_advice_within_any_limit_is_that_of_the_command(workspace, page):
    workspace.run()
    limits = {"output": (70, 200, 500), "total": (3000, 9000)}
    expected = {
        (axis, limit): tallybench("show", "--budget", limit, "--axis", axis, "--json")
        for axis in limits
        for limit in limits[axis]
    }
    with page() as tab:
        for (axis, limit), advice in expected.items():
            switch_to(tab, f"{axis} tokens")
            tab.fill("#limit", str(limit))
            assert re.search(
                rf"\b{advice['arm']}@{advice['budget']}\b",
                tab.inner_text("#within").partition(";")[0],
            )
        tab.fill("#limit", "1")
        assert "Nothing in this run is so cheap" in tab.inner_text("#within")


def test_the_address_holds_the_question_the_axis_and_the_filter(workspace, page, monkeypatch):
    write_questions(40)
    workspace.set(arms={"greedy": {}, "sc": {"samples": 3}})
    summary = workspace.run()
    monkeypatch.setattr(browser, "MOST_QUESTIONS", 39)
    with page() as tab:
        assert "keeps only 39 of the run's 40" in tab.inner_text("#found")
        tab.locator("#costs").evaluate("e => e.scrollIntoView()")
        before = top(tab.locator("#costs"))
        switch_to(tab, "total tokens")
        tab.wait_for_timeout(300)
        assert top(tab.locator("#costs")) == pytest.approx(before, abs=2)
        cost = row(summary, "greedy@1")["total_tokens"]
        assert f"At {cost:,.0f} total tokens per question, greedy@1" in tab.inner_text("body")

        tab.fill("#filter", "no such words")
        assert "No question matches" in tab.inner_text("#found")
        tab.fill("#filter", "Q1")
        assert tab.locator(".question b").first.inner_text() == "q1"
        assert "How many are 1 boxes" in tab.locator(".question").first.inner_text()
        matches = tab.locator(".question").count()
        (last := tab.locator(".question").last).locator("summary").click()
        tab.wait_for_url(re.compile("question="))
        name, address = last.locator("b").first.inner_text(), tab.url

        tab.get_by_role("link", name="Costs").click()
        tab.fill("#filter", "")
        tab.go_back()
        tab.locator(".question").nth(matches).wait_for(state="detached")
        assert tab.input_value("#filter") == "Q1"

        tab.goto("about:blank")
        tab.goto(address)
        opened = tab.locator(".question[open]")
        assert (opened.locator("b").first.inner_text(), tab.locator(".question").count()) == (
            name,
            matches,
        )
        assert 0 < top(opened) < 720
        assert tab.is_checked("[value=total]")


def test_texts_votes_and_trees_are_whole_and_stay_text(workspace, page):
    def write(user, prefill, seed, *rest):
        said = script(user, prefill, seed, *rest)
        if "3 boxes" in user and not prefill and "Rewrite" not in user:
            said = [(c, 0.0) for c in f"So.\nThe answer is {1000 + seed % 20}."]
        return [(c, 0.0) for c in HOSTILE + "long " * 90 + "end. "] + said

    rows = [json.loads(line) for line in Path("questions.jsonl").read_text().splitlines()][:4]
    rows[3] |= {"id": "<b>sure</b>", "answer": 1007, "question": rows[3]["question"] + HOSTILE}
    Path("<i>.jsonl").write_text("\n".join(map(json.dumps, rows)))
    arms = {"sc": {"samples": 40}, "stepback": {"locator": "last"}, "rstar": {"rollouts": 4}}
    workspace.set(data={"path": "<i>.jsonl"}, arms=arms, decoding={"max_tokens": 2000})
    workspace.generate(ScriptedEngine(write))
    steps.score(steps.collect(FROZEN.read_settings(), FROZEN, RESULTS), enforce_guards=False)
    with page() as tab:
        assert "<i>.jsonl" in tab.inner_text("h1")
        question = tab.locator(".question", has_text="<b>sure</b> gold 1007")
        question.locator("summary").click()
        pool = question.locator("details", has_text="sc@40")
        pool.wait_for()  # a question is filled in just after it opens
        assert pool.locator(".vote").count() == 20
        assert pool.locator(".vote.gold").inner_text().startswith("1007 × 2 (")
        assert "chosen" in pool.locator(".vote.chosen").inner_text()
        for arm in ("sc@40", "stepback@12", "rstar@4"):
            question.get_by_text(arm).click()
        assert "1007" in pool.locator("mark").all_inner_texts()
        assert HOSTILE.strip() in pool.locator("pre").first.inner_text()
        assert question.locator(".cut:visible").count() == 1
        nodes = question.locator(".node")
        assert nodes.count() == 4
        assert max(map(len, nodes.locator("pre").all_inner_texts())) > 500
        assert "A3 (asks a sub-question)" in question.inner_text()
        assert "chosen" in question.locator(".node.path").last.inner_text()
        fits_every_size(tab)


def test_a_failed_guard_is_the_first_thing_that_a_reader_sees(workspace, page):
    workspace.set(arms={"sc": {"samples": 3}}, decoding={"max_tokens": 5})
    workspace.generate(ScriptedEngine())
    steps.score(steps.collect(FROZEN.read_settings(), FROZEN, RESULTS), enforce_guards=False)
    with page() as tab:
        assert top(tab.locator(".alarm")) < 100
        assert re.search(r"\d of \d guards failed", tab.inner_text("header"))


def test_an_unverified_guard_is_not_called_a_failure(workspace, server, page):
    server.chat_only = True
    workspace.generate()
    workspace.score()
    with page() as tab:
        assert "No guard failed, and 1 could not be verified" in tab.inner_text("header")
        assert not tab.locator(".alarm").count()


def test_a_second_model_and_no_sc_arm(workspace, page, tmp_path):
    second = {"name": str(save_checkpoint(tmp_path / "second", seed=1))}
    other = {"method": "greedy", "model": "discriminator"}
    workspace.set(discriminator=second, arms={"rstar": {"rollouts": 4}, "other": other})
    workspace.run()
    with page() as tab:
        assert "It runs on the second model" in tab.inner_text(".methods")
        assert "There are no verdicts" in tab.inner_text("body")
        assert points(tab).count() == 4
        fits_every_size(tab)


def test_the_page_says_what_it_leaves_out(workspace, monkeypatch):
    workspace.run()
    monkeypatch.setattr(browser, "MOST_BYTES", 15_000)
    write_page(RESULTS, Path("report.html"))
    shown = Path("report.html").read_text().partition('id="left-out">')[2].split()[:3]
    assert (0 < int(shown[0]) < 6, shown[1:]) == (True, ["of", "6"])


def test_a_comparison_has_a_live_plot_too(workspace, page):
    workspace.set(arms={"sc": {"samples": 3}})
    workspace.run()
    Path("results").rename("first")
    workspace.set(decoding={"temperature": 0.9})
    workspace.run()
    tallybench("compare", "first", "results", "--out", "both")
    with page(Path("both/report.html")) as tab:
        assert points(tab).count() >= 4
        assert "temperature=0.9" in tab.locator(".legend:visible").inner_text()
