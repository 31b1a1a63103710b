"""Reward models: each family's format, what they cost, and the methods that use them."""

import asyncio
import json
from pathlib import Path

import pytest
import torch
from aiohttp import web
from safetensors.torch import save_file
from scripted import ScriptedEngine, truth
from scripted_server import Serving
from tiny_models import SHAPE, byte_tokenizer
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)
from workspaces import RESULTS, read_decisions, row, tallybench

from tallybench.arms import calls_of, notes_of
from tallybench.engines.verifier import PinnedVerifier, pin_verifier
from tallybench.engines.verifier.reading import chance_of
from tallybench.settings import EngineSettings, Verifier
from tallybench.types import Preamble, Prompt, Request, TallyError

QUESTION, STEPS = "How many?", ["First 2 + 2 = 4.\n\n", "So 4."]
FAMILIES = ["sequence", "token", "Qwen2ForProcessRewardModel", "Qwen2ForRewardModel"]


def save_reward_model(family, folder):
    """Returns its logits for any tokens, and the rewards that its makers' instructions give."""
    torch.manual_seed(0)
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens({"additional_special_tokens": ["<extra_0>"]})
    tokenizer.save_pretrained(folder)
    labels = 1 if family in ("sequence", "Qwen2ForRewardModel") else 2
    config = AutoConfig.for_model(
        "qwen2" if "Qwen" in family else "llama", **SHAPE, num_labels=labels
    )

    def chat(reply, *system):
        turns = [
            *system,
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": reply},
        ]
        return tokenizer.encode(tokenizer.apply_chat_template(turns, tokenize=False))

    if "Qwen" not in family:
        loader = {"sequence": AutoModelForSequenceClassification}.get(
            family, AutoModelForTokenClassification
        )
        (model := loader.from_config(config).eval()).save_pretrained(folder)

        def logits(tokens):
            return model(torch.tensor([tokens])).logits[0]

        if family == "sequence":
            return logits, logits(chat("".join(STEPS))).sigmoid().tolist()
        texts = ["\n".join([QUESTION, *map(str.strip, STEPS[:n])]) + "\n" for n in (1, 2)]
        return logits, [logits(tokenizer.encode(t))[-1].softmax(0)[1].item() for t in texts]

    body = AutoModel.from_config(config).eval()
    head = torch.nn.Sequential(
        torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, labels)
    )
    weights = torch.nn.ModuleDict({"model": body, "score": head}).state_dict()
    save_file(weights, folder / "model.safetensors")
    config.architectures = [family]
    config.auto_map = {"AutoModel": f"modeling_qwen2_rm.{family}", "AutoConfig": "own.Config"}
    config.save_pretrained(folder)

    def logits(tokens):
        return head(body(torch.tensor([tokens])).last_hidden_state[0])

    asked = "Please reason step by step, and put your final answer within \\boxed{}."
    system = {"role": "system", "content": asked}
    if labels == 1:
        return logits, logits(chat("".join(STEPS), system))[-1].sigmoid().tolist()
    tokens = chat("<extra_0>".join(map(str.strip, STEPS)) + "<extra_0>", system)
    at_marks = torch.tensor(tokens) == tokenizer.convert_tokens_to_ids("<extra_0>")
    return logits, logits(tokens).softmax(1)[at_marks, 1].tolist()


def rewards(steps=STEPS, **settings):
    verifier, engine = Verifier(**settings), EngineSettings(precision="fp32", device="cpu")
    pinned = PinnedVerifier(verifier, engine, pin_verifier(verifier, engine))

    async def ask():
        started = await pinned.start()
        prompt = Prompt(Preamble(), QUESTION, (), json.dumps(steps))
        try:
            return await started.generate(Request(prompt, 0, 1, 0, 0, 0, "verifier"), (0, 0))
        finally:
            await started.close()

    assert pinned.parameters() > 50_000
    return json.loads(asyncio.run(ask()).text)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_read_as_its_makers_say_here_and_on_a_server(family, tmp_path):
    logits, wanted = save_reward_model(family, tmp_path)
    assert rewards(name=str(tmp_path)) == pytest.approx(wanted, abs=1e-5)
    assert len(rewards(["a<extra_0>b<|end|>", "c"], name=str(tmp_path))) == len(wanted)

    async def pooling(request):
        body = await request.json()
        assert (body["task"] == "classify", body["model"]) == (family == "sequence", "rater")
        found = logits(body["input"])
        if "Process" in family:  # vLLM gives only the rows of this model's step marks
            found = found[torch.tensor(body["input"]) == max(body["input"])]
        return web.json_response({"data": [{"index": 0, "data": found.tolist()}]})

    app = web.Application()
    app.router.add_post("/pooling", pooling)
    with Serving(app) as url:
        served = rewards(name=str(tmp_path), url=url, served_as="rater")
    assert served == pytest.approx(wanted, abs=1e-5)


def test_very_sure_rewards_keep_their_order():
    assert chance_of([-900]) < chance_of([38]) < chance_of([45]) < chance_of([60]) < 1


def use_function(workspace, body, arms, **verifier):
    Path("rater.py").write_text(f"def tokens(question, steps): return 100\n{body}\n")
    workspace.set(arms=arms, verifier={"name": "rater.py", "parameters": 7e9} | verifier)


KNOWS = (
    "def reward(question, steps):\n"
    "    right = 10 + sum(map(int, filter(str.isdigit, question))) % 80\n"
    "    return 0.9 if f'is {right}.' in steps[-1] else 0.1"
)


def test_best_of_n_pays_for_its_verifier_on_an_axis_that_shows_it(workspace):
    rules = {"reducers": ["best_reward", "reward_vote"], "stopping": ["cges_reward"]}
    use_function(workspace, KNOWS, {"sc": {"samples": 8, "budgets": [3], **rules}})
    workspace.set(model={"parameters": 1e9})
    summary = workspace.run()
    assert summary["verdicts"][0]["axis"] == "flops"
    for k in (3, 8):
        plain, best = row(summary, f"sc@{k}"), row(summary, f"sc/best_reward@{k}")
        assert best["flops"] - plain["flops"] == pytest.approx(k * 100 * 2 * 7e9)
        assert best["total_tokens"] - plain["total_tokens"] == pytest.approx(k * 100)
    assert row(summary, "sc/best_reward@3")["accuracy"] > row(summary, "sc@3")["accuracy"]
    stopped = row(summary, "sc/cges_reward@8")
    assert stopped["verification_prompt_tokens"] == pytest.approx(50 * stopped["model_calls"])
    assert stopped["model_calls"] < 16
    assert "worked out again" in tallybench("audit", "sc/best_reward", "--question", "q0")
    assert tallybench("plan", "--json")["new"]["model_calls"] == 0
    assert "rater.py" in tallybench("audit", "sc/best_reward")

    Path("rater.py").write_text(Path("rater.py").read_text().replace("0.9", "0.8"))
    assert "rater.py changed" in tallybench("show", "--json")["stale"]
    assert tallybench("plan", "--json")["new"]["model_calls"] == 48
    assert workspace.generate(ScriptedEngine()) == 48


@pytest.mark.parametrize(
    ("body", "changes", "cause"),
    [
        (KNOWS, {"parameters": None}, "must declare its cost"),
        (KNOWS, {}, "scores only whole solutions"),
        ("", {}, "must define tokens"),
        ("def step_rewards(question, steps): return [3] * len(steps)", {}, "lies from 0 to 1"),
        ("def step_rewards(question, steps): return []", {}, "0 rewards for 1 steps"),
        ("def step_rewards(question, steps): return 1 / 0", {}, "line 2, raised ZeroDivision"),
    ],
)
def test_a_verifier_that_cannot_work_is_refused(workspace, body, changes, cause):
    use_function(workspace, body, {"beam": {}}, **changes)
    with pytest.raises(TallyError, match=cause):
        workspace.generate(ScriptedEngine())


def test_an_arm_says_when_it_lacks_a_verifier_or_has_a_plain_model(workspace, checkpoint):
    workspace.set(arms={"sc": {"reducers": ["best_reward"]}})
    with pytest.raises(TallyError, match="set `verifier`"):
        workspace.freeze()
    workspace.set(verifier={"name": str(checkpoint)})
    with pytest.raises(TallyError, match="LlamaForCausalLM, which has no reward head"):
        workspace.freeze()


GOOD_STEPS = "def step_rewards(question, steps): return [0.1 if 'bad' in s else 0.9 for s in steps]"


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_beam_search_grows_only_the_best_prefixes(workspace, gap):
    def write(user, prefill, seed, temperature):
        if prefill and not prefill.endswith(gap):
            return "\nmore"
        if prefill.count(gap) < 2:
            return f"{'bad' if seed % 2 else 'good'} {seed}{gap}more"
        return f"The answer is {1 if 'bad' in prefill else truth(user)}."

    use_function(workspace, GOOD_STEPS, {"beam": {"beams": 4, "width": 2, "budgets": [2]}})
    summary = workspace.run(ScriptedEngine(write))
    assert row(summary, "beam@4")["accuracy"] == row(summary, "beam/best@2")["accuracy"] == 1
    assert {len(made.voters) for made in read_decisions() if made.budget == 4} == {4}
    assert len(calls_of(workspace.searches()[0].trace, "4/step")) == 12


def test_stepback_cuts_where_the_reward_drops_and_counts_a_frozen_first_step(workspace):
    def write(user, prefill, seed, temperature):
        return "The answer is 1." if prefill else "2 + 2 = 5.\nfine\nbad\nThe answer is 1."

    use_function(workspace, GOOD_STEPS, {"stepback": {"locator": "reward_drop", "suffixes": 2}})
    summary = workspace.run(ScriptedEngine(write))
    assert [note.data["kept"] for note in notes_of(workspace.searches()[0].trace, "cut")] == [2]
    assert row(summary, "stepback@2")["verification_prompt_tokens"] == 100
    assert summary["diagnostics"]["cuts"]["stepback"]["frozen_rate"] == 1
    assert RESULTS.read_summary().models["verifier"]["rates_steps"]
