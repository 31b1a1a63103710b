import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import ScriptedEngine, script
from workspaces import RESULTS, read_decisions, row

from tallybench.arms import calls_of, notes_of, rstar
from tallybench.arms.markers import states_answer, without_markers
from tallybench.arms.rstar.choice import survival_score
from tallybench.arms.rstar.discriminator import steps_kept, words_kept
from tallybench.arms.rstar.tree import Node, State, reward_of_newest, select, uct
from tallybench.arms.steps import split_steps
from tallybench.arms.vote import winner
from tallybench.types import Note, TallyError

quick = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def test_a_tie_goes_to_the_answer_seen_first():
    assert winner([None, "8", "7", "7", "8"]) == "8"
    assert winner([None, None, "7"]) == "7"
    assert winner([None, None]) is None


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("a\nb\n\nc\n \nd", ["a\nb\n\n", "c\n \n", "d"]),
        ("a. b\nc\n", ["a. b\n", "c\n"]),
        ("It is 2.5 kg. So 5! Done", ["It is 2.5 kg.", " So 5!", " Done"]),
        ("\n\none step\n\n", ["\n\none step\n\n"]),
        ("1. Add them. Done.", ["1. Add them.", " Done."]),
        (" \n", []),
    ],
)
def test_steps(text, steps):
    assert split_steps(text) == steps


@quick
@given(st.text("ab1. \n!", max_size=30))
def test_steps_are_verbatim_and_never_blank(text):
    steps = split_steps(text)
    assert "".join(steps) == (text if text.strip() else "")
    assert all(step.strip() for step in steps)


def test_uct_and_rewards():
    assert uct(3, 4, 10, 2) == pytest.approx(2.2674, abs=1e-4)
    assert uct(0, 1, 10, 2) == pytest.approx(3.0349, abs=1e-4)
    pool = ["8", "7", "7", "9", None]
    assert [reward_of_newest(pool[:n]) for n in range(1, 6)] == [1, 0, 1, 0, 0]


def test_the_search_ends_when_the_root_closes():
    root, rollouts = Node(State("")), 0
    while not root.closed:
        parent, action = select(root, 2)
        parent.add(State("", terminal=True), rollouts, action).backpropagate(1)
        rollouts += 1
    assert "".join(child.action for child in root.children) == "A3A1A2A5" + "A3A1" * 4


def test_only_finishing_is_legal_at_depth_four():
    node = Node(State(""))
    for number in range(4):
        node = node.add(State(""), number, "A3")
    assert node.next_action() == "A2"
    assert node.parent.next_action() == "A4"


def test_the_discriminator_never_sees_a_final_answer():
    assert steps_kept(["s\n"] * 5, 0.6) == 3
    assert steps_kept(["s\n"], 0.8) == 0
    assert steps_kept(["s\n", "The answer is 4.\n", "s\n", "s\n", "s"], 0.8) == 1


@pytest.mark.parametrize(
    ("text", "stripped"),
    [
        ("3 + 4 = 7.\nThe answer is 7.", "3 + 4 = 7."),
        ("The answer is 7.", "7."),
        ("So it is \\boxed{7} cats.", "So it is 7 cats."),
        ("Add. The answer is 3 + 4 = 7.", "Add. 3 + 4 = 7."),
    ],
)
def test_markers_leave_unfinished_steps(text, stripped):
    assert states_answer(text)
    assert without_markers(text) == stripped


def unanimous(user, prefill, seed, temperature):
    return script(user, prefill, seed, temperature, accuracy=1)


def test_rstar_call_counts_at_each_snapshot(workspace):
    workspace.set(arms={"rstar": {"progressive": False}})
    summary = workspace.run(ScriptedEngine(unanimous))
    for rollouts, calls in zip((2, 4, 8, 16, 32), (5, 8, 18, 38, 78), strict=True):
        assert row(summary, f"rstar/maj@{rollouts}")["model_calls"] == calls
        assert row(summary, f"rstar@{rollouts}")["model_calls"] == calls + rollouts
        assert row(summary, f"rstar/maj@{rollouts}")["verification_output_tokens"] == 0
        assert row(summary, f"rstar@{rollouts}")["verification_prompt_tokens"] > 0
    trace = workspace.searches()[0].trace
    majority = row(summary, "rstar/maj@32")
    assert majority["serial_tokens"] == majority["output_tokens"]  # rollouts count as a sequence
    assert {note.data["action"] for note in notes_of(trace, "node")} == {
        f"A{n}" for n in range(1, 6)
    }
    old, again = calls_of(trace, "A3")[0], calls_of(trace, "A4")[0]
    assert old.completion.text.strip() not in again.request.prompt.user  # the old answer is hidden
    assert "What is it?" in calls_of(trace, "simulate")[2].request.prompt.user  # A5's wording
    assert all("What is it?" not in c.request.prompt.user for c in calls_of(trace, "check"))


def test_a_snapshot_equals_a_shorter_search(workspace):
    def decisions(rollouts):
        workspace.set(arms={"rstar": {"rollouts": rollouts}}, state=f"state-{rollouts}")
        shutil.rmtree(RESULTS.folder, ignore_errors=True)
        workspace.run()
        return [o for o in read_decisions() if o.budget == 16]

    assert decisions(32) == decisions(16)


def test_stating_the_answer_or_nothing_ends_a_trajectory(workspace):
    def write(user, prefill, seed, temperature):
        if prefill.endswith("Sub-question 1:"):
            return " Finally, how many?"
        return "" if user.startswith("Rewrite") else " The answer is 5."

    workspace.set(arms={"rstar": {"rollouts": 4, "progressive": False}})
    workspace.run(ScriptedEngine(write))
    nodes = [note.data for note in notes_of(workspace.searches()[0].trace, "node")]
    assert [node["ending"] for node in nodes] == ["A3/0", "A1/1", "A2/2", None]
    assert all(node["terminal"] for node in nodes)


def choose(pool, checks, parents=None, **options):
    trace = [
        Note(
            f"node/{n}",
            {
                "rollout": n,
                "parent": p,
                "action": "A1",
                "depth": 1,
                "calls": [],
                "ending": f"e/{n}",
            },
        )
        for n, p in enumerate(parents or [None] * len(pool))
    ]
    answers = {f"e/{n}": answer for n, answer in enumerate(pool)}
    answers |= {f"check/{n}": answer for n, answer in enumerate(checks)}
    return list(rstar.decide(trace, answers, rstar.Options(rollouts=len(pool), **options)))[-2:]


def test_rstar_chooses_among_survivors_by_value_and_share():
    chosen, majority = choose("7778", "0008")
    assert (chosen.answer, majority.answer, chosen.details["fallback"]) == ("8", "7", False)
    chosen, _ = choose("7778", "0000")
    assert (chosen.answer, chosen.details["fallback"]) == ("7", True)
    # Node 0 has a child that lost, which says nothing of node 0's own trajectory.
    chosen, _ = choose("7878", "7070", parents=[None, 0, None, None])
    assert chosen.details["chosen"] == "e/0"
    # 8 has the larger share, but its one survivor was never the plurality.
    assert choose("7888", "7800")[0].answer == "7"


def test_survival_and_share_rewards():
    scores = [float(survival_score(answer, "7778", "78")) for answer in "78"]
    assert scores == pytest.approx([0.8333, 1.5], abs=1e-4)
    assert choose("7778", "7008", survival=True)[0].answer == "8"
    assert choose("7778", "7008")[0].answer == "7"
    assert reward_of_newest("8779", "share") == 0.25


def test_four_cuts_keep_words_and_never_the_answer():
    assert [words_kept("a b\nc d e f g", percent) for percent in (20, 50)] == ["a b", "a b\nc d"]
    assert words_kept("So the answer is 7. I am quite sure of it, yes I am.", 50) == "So"


def test_four_cuts_need_two_agreeing_checks_and_skip_a_unanimous_pool(workspace):
    workspace.set(arms={"rstar": {"rollouts": 8, "four_cuts": True}})
    summary = workspace.run(ScriptedEngine(unanimous))
    assert row(summary, "rstar@8")["verification_prompt_tokens"] == 0
    assert row(summary, "rstar@8")["fallbacks"] == 0

    workspace.set(state="other", seed=1)
    workspace.run()
    seen = set()
    for search in workspace.searches():
        read = {call.name: call.text[-3:] for call in search.calls}
        tree = rstar.tree_of(search.trace, read, rstar.Options(four_cuts=True), 8)
        for number, node in enumerate(tree):
            checks = [read[f"check-{percent}/{number}"] for percent in (20, 30, 40, 50)]
            assert node["survived"] == (checks.count(node["answer"]) >= 2)
            seen.add(checks.count(node["answer"]))
        assert {call.request.temperature for call in search.calls if call.verification} == {1}
    assert {1, 2} <= seen


def test_ablations_take_only_their_actions_and_progressive_goes_deeper(workspace):
    arms = {"a3": {"actions": ["A3"]}, "deeper": {}, "rstar": {"progressive": False}}
    workspace.set(arms={name: {"method": "rstar", **options} for name, options in arms.items()})
    workspace.set(data={"size": 2})
    trees = workspace.run()["diagnostics"]["trees"]
    assert {action["action"] for action in trees["a3"]["actions"]} == {"A3"}
    assert len(trees["deeper"]["depths"]) > len(trees["rstar"]["depths"]) == 2
    assert sum(action["used"] for action in trees["rstar"]["actions"]) == 2 * 32
    assert not any(action["unusable"] for action in trees["rstar"]["actions"])


def test_by_default_uct_deepens_the_tree_in_the_third_rollout(workspace):
    workspace.set(arms={"rstar": {"rollouts": 3}})
    assert workspace.run()["diagnostics"]["trees"]["rstar"]["depths"] == [12, 6]


def test_the_authors_rollouts_descend_to_terminal_nodes_that_vote(workspace):
    options = {"shape": "authors", "rollouts": 4, "votes": 2, "final_votes": 5}
    workspace.set(arms={"rstar": options}, data={"size": 2}, decoding={"max_tokens": 400})
    summary = workspace.run()
    for search in workspace.searches():
        nodes = [note.data for note in notes_of(search.trace, "node")]
        reached = [nodes[note.data["reached"]] for note in notes_of(search.trace, "rollout")]
        assert [node["terminal"] for node in reached] == [True] * 4
        children = defaultdict(str)
        for node in nodes:
            children[node["parent"]] += node["action"]
        assert children.pop(None) == "A1A1A1A2A3A3A3A5"
        usual = {"A1": "A1A1A1A2", "A3": "A1A1A1A2A3A3A3A4"}
        for parent, actions in ((nodes[number], found) for number, found in children.items()):
            wanted = usual.get(parent["action"], "A1A1A1A2A3A3A3")
            assert actions == ("A2" if parent["depth"] == 4 else wanted)
        said = {call.name: call.text[-3:] for call in search.calls}
        for node in (node for node in nodes if node["action"] == "A2"):
            votes = Counter(said[name] for name in node["calls"])
            assert votes.total() == 5
            assert node["value"] * 5 == votes[said[node["ending"]]] == max(votes.values())
    assert row(summary, "rstar@2")["model_calls"] < row(summary, "rstar@4")["model_calls"]


def test_unusable_outputs_are_counted_by_action(workspace):
    def write(user, prefill, seed, temperature):
        return "" if user.startswith("Rewrite") else script(user, prefill, seed, temperature)

    workspace.set(arms={"rstar": {"rollouts": 4, "progressive": False}})
    actions = workspace.run(ScriptedEngine(write))["diagnostics"]["trees"]["rstar"]["actions"]
    counts = {action["action"]: (action["used"], action["unusable"]) for action in actions}
    assert counts == {"A1": (6, 0), "A2": (6, 0), "A3": (6, 0), "A5": (6, 6)}


def test_the_second_model_checks_and_runs_alone_as_a_control(workspace, checkpoint):
    workspace.set(
        discriminator={"name": str(checkpoint), "chat": False},
        arms={
            "sc": {"samples": 30},
            "rstar": {"rollouts": 2},
            "own": {"method": "rstar", "rollouts": 2, "discriminator": "self"},
            "alone": {"method": "sc", "samples": 31, "model": "discriminator"},
            "alone-greedy": {"method": "greedy", "model": "discriminator"},
        },
    )
    summary = workspace.run()
    second = {f: row(summary, f)["discriminator_output_tokens"] for f in ("rstar@2", "own@2")}
    assert second == {"rstar@2": row(summary, "rstar@2")["verification_output_tokens"], "own@2": 0}
    for alone in (row(summary, "alone@31"), row(summary, "alone-greedy@1")):
        assert alone["discriminator_output_tokens"] == alone["output_tokens"] > 0
    assert {verdict["against"] for verdict in summary["verdicts"]} == {"sc"}


def test_a_trajectory_shares_one_samples_cap(workspace):
    workspace.set(arms={"rstar": {"rollouts": 16}}, decoding={"max_tokens": 60})
    workspace.generate(ScriptedEngine())
    calls = [call for search in workspace.searches() for call in search.calls]
    assert any(call.completion.finish == "length" for call in calls)
    assert all(len(call.text) <= 60 for call in calls if call.completion.text)


def test_the_documented_arm_runs(workspace):
    page = (Path(__file__).parents[1] / "docs" / "own-method.md").read_text()
    Path("agree.py").write_text(page.partition("```python\n")[2].partition("```")[0])
    workspace.set(arms={"sc": {"samples": 6}, "agree": {"method": "agree.py", "limit": 6}})
    summary = workspace.run()
    assert 2 <= row(summary, "agree@6")["model_calls"] < 6
    assert (RESULTS.inputs.arm_source("agree")).read_text() == Path("agree.py").read_text()


def test_an_arm_cannot_leave_a_call_out_of_its_trace(workspace):
    Path("cheat.py").write_text(
        "async def search(question, model, options):\n"
        "    await model.sample(1)\n"
        "    return [await model.sample(0)]\n"
        "def decide(trace, answers, options): ...\n"
    )
    workspace.set(arms={"cheat": {"method": "cheat.py"}})
    with pytest.raises(TallyError, match="sample/1"):
        workspace.generate(ScriptedEngine())
