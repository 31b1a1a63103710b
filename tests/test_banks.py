"""Banks of samples in the shapes that people keep them."""

import json
import re
from pathlib import Path
from random import Random

import pandas as pd
import polars as pl
import pytest
from conftest import REPOSITORY
from workspaces import row, tallybench

from tallybench import api
from tallybench.arms import orders
from tallybench.arms.sc import blend
from tallybench.types import TallyError


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(orders, "_IN_A_RUN", 8000)
    monkeypatch.setattr(blend, "_ORDERS_IN_ALL", 4000)


def bank(model="small", skill=0.5, questions=20, size=8):
    """Right samples are shorter, likelier and better rewarded."""
    rng = Random(model)
    for question in range(questions):
        for sample in range(size):
            right = rng.random() < skill
            yield {
                "model": model,
                "question_id": question,
                "sample": sample,
                "gold": 7,
                "answer": 7 if right else rng.choice([8, 9, None]),
                "output_tokens": rng.randint(10, 30) + 30 * (not right),
                "logprob": -rng.random() - 30 * (not right),
                "reward": rng.random() + 3 * right - 2,
            }


def imported(rows, *options, name="bank.jsonl"):
    Path(name).write_text("".join(json.dumps(entry) + "\n" for entry in rows))
    return tallybench("import", name, *options, "--json")


def accuracies(summary):
    return {(entry["arm"], entry["budget"]): entry["accuracy"] for entry in summary["rows"]}


def test_every_rule_that_the_columns_allow_is_replayed_audited_and_reported():
    rows = list(bank())
    summary = imported(rows)
    variants = {entry["variant"].partition("-")[0] for entry in summary["rows"]}
    assert variants == {
        *("", "unnormalised", "normalised", "best_of_n", "cisc", "length_weighted"),
        *("first_to_finish", "best_reward", "reward_vote"),
        *("adaptive", "esc", "lead", "cges", "cges_reward", "blend", "best"),
    }
    solved = {entry["question_id"] for entry in rows if entry["answer"] == 7}
    for reducer in ("best_reward", "best_of_n", "first_to_finish"):
        assert row(summary, f"imported/{reducer}@8")["accuracy"] == len(solved) / 20
    assert row(summary, "imported@1")["accuracy"] == sum(e["answer"] == 7 for e in rows) / 160
    assert row(summary, "imported/blend@8")["model_calls"] == pytest.approx(5)
    costs = [row(summary, f"imported/lead-{n}@8")["output_tokens"] for n in (1, 2, 3)]
    assert costs == sorted(set(costs))

    tuned = row(summary, "imported/lead-tuned@8")
    assert tuned["setting"] == tuned["tuned_to"].replace("-", ": ")
    headline = {found["arm"]: found for found in summary["headline"]}
    assert headline["imported/lead-tuned"]["saving_against_pool"]["against"] == "imported@8"
    assert "imported/lead-2" not in headline
    for figure in ("imported/blend", "imported/lead-2", "imported/best-tuned", "imported@5"):
        said = tallybench("audit", figure, "--run", "imports/bank", "--question", 3)
        assert "worked out again" in said
        assert "no parser of ours read them" in said
    page = Path("imports/bank/report.html").read_text()
    assert "When to stop sampling" in page
    assert "no cost includes the reward model" in page
    with pytest.raises(TallyError, match="no texts to parse again"):
        tallybench("rescore", "--run", "imports/bank")


def test_lists_frames_and_spreadsheets_give_the_same_figures():
    frame = pd.DataFrame(bank(questions=6, size=4))
    expected = accuracies(imported(bank(questions=6, size=4)))
    frame.to_csv("saved.csv", sep=";")  # its answers become 7.0
    assert accuracies(tallybench("import", "saved.csv", "--json")) == expected
    lists = frame.groupby(["model", "question_id", "gold"]).agg(list)
    assert accuracies(api.replay(lists).summary) == expected
    replayed = api.replay(pl.DataFrame(list(bank(questions=6, size=4))))
    assert accuracies(replayed.summary) == expected
    assert "data:image/svg+xml" in replayed._repr_html_()
    assert "imported/lead" in repr(replayed)


def test_given_answers_are_compared_as_given():
    answers = ["0.5", r"\frac12", "unextractable", "unextractable", ""]
    rows = [{"id": 1, "gold": r"\frac12", "answer": answer} for answer in answers]
    exact = row(imported(rows), "imported@1")
    assert (exact["accuracy"], exact["diagnostics"]["failure_rate"]) == (0.2, 0)
    assert row(imported(rows, "--answers", "math", "--out", "b"), "imported@1")["accuracy"] == 0.4


def test_a_question_with_no_answer_at_all_is_wrong_under_every_rule():
    rows = list(bank(skill=1, questions=4, size=4))
    blank = {"answer": None, "output_tokens": 0}
    summary = imported(entry | (blank if entry["question_id"] == 0 else {}) for entry in rows)
    assert set(accuracies(summary).values()) == {0.75}


def test_a_text_is_parsed_unless_the_given_answer_is_asked_for():
    rows = [{"id": 1, "gold": 7, "text": "The answer is 7.", "answer": "8"}]
    assert imported(rows)["rows"][0]["accuracy"] == 1
    assert imported(rows, "--column", "answer=answer", "--out", "b")["rows"][0]["accuracy"] == 0


@pytest.mark.parametrize(
    "spoil", [lambda e: float(e["answer"] == 7), lambda e: None, lambda e: "x"]
)
def test_rewards_that_are_labels_or_unreadable_are_not_used(spoil):
    summary = imported(entry | {"reward": spoil(entry)} for entry in bank(questions=3, size=2))
    assert not [entry for entry in summary["rows"] if "reward" in entry["arm"]]


def test_top_logprobs_and_several_rewards_each_get_their_rules():
    rows = [
        {"id": 1, "gold": 7, "pred": answer, "top_logprobs": [[-0.1, -low]] * 3}
        | {"orm_reward": -low, "prm_reward": [0.9, low / 10]}
        for answer, low in ((7, 9), (8, 2))
    ]
    found = accuracies(imported(rows))
    variants = ("borda", "deepconf", "best_reward-prm_reward", "best_reward-orm_reward")
    assert [found[f"imported/{variant}", 2] for variant in variants] == [1, 1, 1, 0]


def test_several_models_become_one_comparison():
    rows = [*bank("small", 0.3, size=4), *reversed([*bank("org/large", 0.9, size=3)])]
    compared = imported(rows)
    assert [run["label"] for run in compared["runs"]] == ["small", "large"]
    contest = compared["contests"][0]
    assert (compared["axis"], contest["advice"]["arm"][:6]) == ("model_calls", "large:")
    assert {found["verdict"] for found in contest["matched"]} == {"better"}
    assert "large: imported@3" in tallybench("show", "--run", "imports/bank")
    assert (
        tallybench("compare", "imports/bank", "--axis", "output", "--json")["axis"]
        == "output_tokens"
    )
    with pytest.raises(TallyError, match="such as imports/bank/small"):
        tallybench("audit", "imported", "--run", "imports/bank")
    files = tallybench("export", "out", "--run", "imports/bank", "--json")["files"]
    assert {"out/report.html", "out/accuracy-calls.svg", "out/pairs-calls.tex"} <= set(files)

    rows[0]["output_tokens"] = "many"
    assert imported(rows, "--model", "org/large", "--out", "one")["questions"] == 20
    with pytest.raises(TallyError, match="line 1: 'many' is not a whole number"):
        imported(rows, "--out", "both")
    with pytest.raises(TallyError, match="no model tiny; it has small, org/large"):
        imported(rows[1:], "--model", "tiny", "--out", "none")


def test_lists_of_unequal_length_are_refused():
    with pytest.raises(TallyError, match="line 1 has 2 samples, but 1 values in reward"):
        imported([{"id": 1, "gold": 7, "pred": [7, 8], "reward": [0.5]}])


@pytest.mark.parametrize(
    ("file", "options", "figure"),
    [
        ("banks/boinf_aime2024", ["--model", "Qwen3-4B"], "imported/lead@80"),
        ("banks/dreano_math20_qwen1.5b_prm", [], "imported/reward_vote@16"),
        ("graded/qwen25math_math_cot_100", [], "imported/best_reward@8"),
    ],
)
def test_public_banks_are_read_as_they_are(shared, file, options, figure):
    summary = tallybench("import", shared / "data" / f"{file}.jsonl.gz", *options, "--json")
    assert row(summary, figure)["accuracy"] > row(summary, "imported@1")["accuracy"] > 0.2


def test_the_example_bank_gives_the_votes_that_the_manual_reports(workspace):
    summary = tallybench("import", "data/example-bank.csv", "--json")
    page = (REPOSITORY / "docs" / "gsm8k.md").read_text()
    votes = [found for found in summary["rows"] if found["arm"] == "imported"]
    assert (summary["questions"], len(votes)) == (128, 4)
    for vote in votes:
        cells = re.search(rf"^\| `sc@{vote['budget']}` \|(.*)", page, re.M)[1].split("|")
        assert float(cells[0]) == round(100 * vote["accuracy"], 1)
        assert int(cells[2]) == round(vote["output_tokens"])
