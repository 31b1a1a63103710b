"""From a scripted model's texts to the answer, through the stored tables and the commands."""

import json
import re
import signal
import subprocess
from itertools import permutations
from pathlib import Path
from statistics import fmean
from urllib.request import ProxyHandler, build_opener

import pytest
from scripted import ScriptedEngine, script, truth
from workspaces import RESULTS, environment, row, tallybench, write_questions

from tallybench import api, arms
from tallybench.arms.sc.options import Options
from tallybench.arms.sc.stopping import stop
from tallybench.arms.vote import winner
from tallybench.report.page import write_page
from tallybench.types import TallyError

BEST_OF_N = """
from tallybench.arms import ArmOptions, plurality

Options = ArmOptions


async def search(question, model, options):
    prompt = model.prompt("solve", question=question.text)
    return [await model.generate(prompt, "sample", n, kind="sample") for n in range(8)]


def decide(trace, answers, options):
    from tallybench.types import Decision

    best = max(trace, key=lambda call: sum(call.completion.logprobs or [0]))
    names = tuple(call.name for call in trace)
    yield Decision(8, answers[best.name], names, names)
"""
REFINE = """
from tallybench.arms import ArmOptions, plurality

Options = ArmOptions


async def search(question, model, options):
    calls, text = [], ""
    for n in range(4):
        prompt = model.prompt("solve", question=f"{question.text} {text}")
        calls.append(await model.generate(prompt, "draft", n, kind="sample"))
        text = calls[-1].text
    return calls


def decide(trace, answers, options):
    yield plurality(4, trace[-1:], answers)
"""


def words(*arguments):
    return " ".join(tallybench(*arguments).split())


def test_replayed_figures_are_means_over_every_order(workspace):
    workspace.set(arms={"sc": {"samples": 5, "stopping": ["lead"], "lead": 2}})
    summary, results = workspace.run(), api.load()
    pools = results.answers.groupby("question", sort=False)["answer"].agg(list)
    cases = [
        (order, gold)
        for pool, gold in zip(pools, results.questions["gold"], strict=True)
        for order in permutations(pool)
    ]
    vote, lead = row(summary, "sc@3"), row(summary, "sc/lead@5")
    assert vote["accuracy"] == pytest.approx(fmean(winner(o[:3]) == gold for o, gold in cases))
    assert vote["accuracy_as_drawn"] == fmean(winner(o[:3]) == gold for o, gold in cases[::120])
    stops = [(*stop("lead", order, Options(samples=5, lead=2)), gold) for order, gold in cases]
    assert lead["accuracy"] == pytest.approx(fmean(answer == gold for _, answer, gold in stops))
    assert lead["model_calls"] == pytest.approx(fmean(taken for taken, _, _ in stops))


def test_the_baseline_that_is_stored_compared_and_audited_is_one_number(workspace):
    write_questions(30)
    summary = workspace.run()
    found = next(v for v in summary["headline"] if v["arm"] == "stepback")
    corners = {f"sc@{c['samples']}": c["accuracy"] for c in summary["baseline"]["envelope"]}
    mixed = sum(share * corners[name] for name, share in found["mix"].items())
    assert found["against_accuracy"] == pytest.approx(mixed)
    assert found["difference"] == pytest.approx(row(summary, "stepback@6")["accuracy"] - mixed)
    for name in found["mix"]:
        assert tallybench("audit", name, "--json")["figure"]["accuracy"] == corners[name]
    cited = tallybench("audit", f"sc@{found['samples']:.2f}", "--json")["figure"]
    assert cited["accuracy"] == pytest.approx(mixed, abs=0.001)


def test_the_terminal_ends_with_the_answer_and_a_command_that_works(workspace):
    write_questions(200)
    workspace.set(data={"size": 60}, arms={"greedy": {}, "sc": {"samples": 9}})
    voting = workspace.run()["headline"][0]
    assert (voting["arm"], voting["against"], voting["verdict"]) == ("sc", "sc@1", "better")
    shown = words("show")
    assert re.search(r"Voting helps: .* Use a vote of \d samples .* && dvc repro`\.$", shown)
    tallybench("set", change := re.search(r"tallybench set (\S+)", shown)[1])
    assert workspace.run()["questions"] == int(change.partition("=")[2]) > 60


def test_any_two_arms_are_compared_at_matched_cost(workspace):
    summary = workspace.run()
    found = tallybench("versus", "stepback@0", "sc", "--json")
    assert found["against_accuracy"] == next(
        v["against_accuracy"]
        for v in summary["verdicts"]
        if (v["arm"], v["budget"]) == ("stepback", 0)
    )
    found = tallybench("versus", "sc@3", "stepback", "--json")
    assert (found["against"], found["low"] < found["high"]) == ("stepback", True)


def test_an_arm_scores_the_same_as_a_file_and_as_a_shipped_method(workspace, monkeypatch):
    def write(user, prefill, seed, temperature):
        text = script(user, prefill, seed, temperature)
        right = "".join(c for c, _ in text).endswith(f" {truth(user)}.")
        return [*text[:-1], (".", 0.0 if right else -5.0)]

    Path("best_of_eight.py").write_text(BEST_OF_N)
    workspace.set(arms={"best": {"method": "best_of_eight.py"}})
    assert row(workspace.run(ScriptedEngine(write)), "best@8")["accuracy"] == 1
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(arms._METHODS, "best", __import__("best_of_eight"))
    workspace.set(arms={"best": {}})
    assert row(workspace.run(ScriptedEngine(write)), "best@8")["accuracy"] == 1


def test_an_arm_that_omits_after_pays_for_the_texts_that_it_quotes(workspace):
    Path("refine.py").write_text(REFINE)
    workspace.set(arms={"refine": {"method": "refine.py"}})
    found = row(workspace.run(), "refine@4")
    assert (found["model_calls"], found["serial_tokens"]) == (4, found["output_tokens"])


def test_a_parser_that_overturns_the_advice_is_named(workspace):
    def write(user, prefill, seed, temperature):
        return script(user, prefill, seed) if temperature else f"So we get {truth(user)} in all."

    write_questions(40)
    workspace.set(arms={"greedy": {}, "sc": {"samples": 3}})
    summary = workspace.run(ScriptedEngine(write))
    strict = next(s for s in summary["sensitivity"] if "strict" in s["parser"]["path"])
    assert summary["advice"]["arm"] == "greedy"
    assert (strict["advice_flips"][0]["was"], strict["advice_flips"][0]["now"]) == (
        "greedy@1",
        "sc@3",
    )
    write_page(RESULTS, Path("report.html"))
    section = (
        Path("report.html").read_text().partition("<b>strict</b>")[2].partition("</details>")[0]
    )
    assert ("sc@3" in section, "No conclusion changes" in section) == (True, False)


def test_an_automatic_pool_grows_until_everything_has_a_match(workspace):
    workspace.set(arms={"sc": {"samples": "auto"}, "rstar": {"rollouts": 8}})
    summary = workspace.run()
    assert "no match" not in {found["verdict"] for found in summary["verdicts"]}
    pool = summary["headline"][0]["budget"]
    workspace.set(arms={"sc": {"samples": pool - 1}, "rstar": {"rollouts": 8}})
    assert "no match" in {found["verdict"] for found in workspace.run()["verdicts"]}


def test_an_automatic_size_stops_once_settled_and_pays_for_its_looks(workspace):
    write_questions(300)
    workspace.set(data={"size": "auto"}, arms={"sc": {"samples": 9}})
    summary = workspace.run(engine := ScriptedEngine())
    assert (summary["questions"], summary["looks"]) == (32, [32, 64, 128, 300])
    assert (summary["headline"][0]["verdict"], len(engine.requests)) == ("better", 32 * 9)
    assert "stale" not in tallybench("show", "--json")
    workspace.set(data={"size": 32})
    assert workspace.run()["headline"][0]["low"] > summary["headline"][0]["low"]


def test_an_automatic_size_stops_at_its_token_limit(workspace):
    write_questions(300)
    workspace.set(data={"size": "auto", "token_limit": 12_000})
    workspace.set(arms={"greedy": {}, "sc": {"samples": 4}})
    workspace.run(engine := ScriptedEngine())
    assert 11_000 < sum(done.output_tokens for done in engine.completions) <= 12_000
    assert "at the token limit" in words("show")


def test_a_pilot_says_how_to_split_a_budget(workspace):
    write_questions(500)
    workspace.set(data={"size": 30}, arms={"greedy": {}, "sc": {"samples": 8}})
    workspace.run()
    small, large = (tallybench("plan", "--tokens", n, "--json")["split"] for n in (20_000, 80_000))
    assert small["questions"] < large["questions"] <= 500
    assert small["smallest_difference"] > large["smallest_difference"]
    assert "samples" in words("plan", "--tokens", 20_000)


def test_the_guards_leave_their_results_and_data_docs_when_one_fails(workspace):
    workspace.set(decoding={"max_tokens": 20})
    with pytest.raises(TallyError, match="max_tokens"):
        workspace.run(data_docs=True)
    assert '"success": false' in json.dumps(json.loads(RESULTS.validations.read_text()))
    assert "Failed" in "".join(p.read_text() for p in RESULTS.folder.glob("data_docs/**/*.html"))


def test_ui_serves_every_page_on_loopback(workspace):
    workspace.run(data_docs=True)
    write_page(RESULTS, Path("results/report.html"))
    arguments = ["tallybench", "ui", "--no-browser"]
    with subprocess.Popen(arguments, env=environment(), stdout=subprocess.PIPE, text=True) as ui:
        try:
            pages = dict(ui.stdout.readline().split(": ") for _ in range(4))
            assert [*pages] == ["Report", "Great Expectations", "MLflow", "Prefect"]
            for address in (line.split()[0] for line in pages.values()):
                assert address.startswith("http://127.0.0.1:")
                assert b"<html" in build_opener(ProxyHandler({})).open(address).read().lower()
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0
