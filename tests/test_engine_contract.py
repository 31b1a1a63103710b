"""What every engine must do, on a real model.

llama.cpp runs where `llama-server` is on PATH, and vLLM where TALLYBENCH_TEST_VLLM names its
command (TALLYBENCH_TEST_VLLM_ARGS adds arguments).
"""

import asyncio
import os
import shutil
from contextlib import ExitStack
from dataclasses import replace

import pytest
import torch
from llama_cpp import serving, write_gguf
from transformers import AutoModelForCausalLM

from tallybench.engines.codec import Codec
from tallybench.engines.factory import EngineFactory
from tallybench.engines.weights import Source
from tallybench.generation.pin import make_pin
from tallybench.settings import ModelSettings, Settings
from tallybench.types import Preamble, Prompt, Request, Shaping, TallyError

COUNTING = Prompt(Preamble(), "Count from 1 to 20.", prefill="1, 2, 3, 4,")
STORY = Prompt(Preamble("Be inventive."), "Tell a story about a heron.")


def request(prompt, tokens=16, seed=0, temperature=0.7):
    return Request(prompt, temperature, 0.95, seed, 200, tokens)


@pytest.fixture(scope="module")
def folder(smollm):
    return Source(**smollm, setting="model.name").weights()


@pytest.fixture(scope="module")
def codec(folder, smollm):
    return Codec.load(folder, ModelSettings(**smollm))


@pytest.fixture(scope="module")
def reference(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)


@pytest.fixture(scope="module", params=["local", "llama.cpp", "vllm"])
def generate(request, smollm, folder, tmp_path_factory):
    scratch, engine = tmp_path_factory.mktemp("engine"), {"precision": "fp32", "memory_gb": 0.2}
    with ExitStack() as stack:
        if request.param == "llama.cpp":
            if not shutil.which("llama-server"):
                pytest.skip("llama-server is not on PATH")
            command = ["llama-server", "-m", write_gguf(folder, scratch / "model.gguf", "f32")]
            command += ["--alias", smollm["name"], "-c", 4096, "-np", 4, "--threads", 1]
            url = stack.enter_context(serving(command, scratch / "log"))
            engine = {"kind": "server", "url": url}
        elif request.param == "vllm":
            if "TALLYBENCH_TEST_VLLM" not in os.environ:
                pytest.skip("TALLYBENCH_TEST_VLLM does not name a vllm command")
            engine |= {"kind": "vllm", "vllm_command": os.environ["TALLYBENCH_TEST_VLLM"]}
            engine["vllm_args"] = os.environ.get("TALLYBENCH_TEST_VLLM_ARGS", "")
        settings = Settings(model=smollm, engine=engine, arms={"stepback": {}}, state=str(scratch))
        factory = EngineFactory(settings, make_pin(settings))
        loop = stack.enter_context(asyncio.Runner())
        started = loop.run(factory.start("generator"))
        stack.callback(lambda: loop.run(started.close()))

        async def together(requests):
            return await asyncio.gather(*(started.generate(each, (0, 0)) for each in requests))

        yield lambda *requests: loop.run(together(requests))


def test_it_continues_a_half_written_answer_up_to_the_cap(generate, codec):
    (done,) = generate(asked := request(COUNTING, 9, temperature=0))
    assert (done.text, done.finish, done.output_tokens) == (" 5, 6, 7,", "length", 9)
    assert done.prompt_tokens == len(codec.encode(asked).tokens)
    assert list(done.offsets) == list(range(9))
    assert done.seconds > 0


def test_the_prefill_shares_the_cap(generate, codec):
    used = codec.count(COUNTING.prefill)
    greedy = request(COUNTING, 50, temperature=0)
    some, none = generate(replace(greedy, max_tokens=used + 3), replace(greedy, max_tokens=used))
    assert (some.output_tokens, none.output_tokens, none.text, none.finish) == (3, 0, "", "length")


def test_a_stop_string_across_tokens_ends_the_text_and_is_charged(generate):
    (done,) = generate(request(replace(COUNTING, stop=("never", ", 7")), 30, temperature=0))
    assert (done.text, done.finish, done.output_tokens) == (" 5, 6", "stop", 8)


def test_the_end_token_stops_and_is_charged(generate, codec):
    prompt = Prompt(Preamble(), "What is the capital of France?")
    (done,) = generate(request(prompt, 60, temperature=0))
    assert (done.text, done.finish) == ("The capital of France is Paris.", "stop")
    assert done.output_tokens == codec.count(done.text) + 1


def test_a_seed_fixes_the_sample_and_seeds_differ(generate):
    first = generate(*(request(STORY, seed=seed) for seed in range(4)))
    assert len({done.text for done in first}) == len({done.request_id for done in first}) == 4
    assert generate(request(STORY, 6, seed=2))[0].tokens == first[2].tokens[:6]


def test_samples_asked_for_together_are_those_asked_for_one_by_one(generate):
    asked = [request(STORY, 8, seed=seed) for seed in range(40, 43)]
    together, apart = generate(*asked), [generate(each)[0] for each in asked]
    for one, other in zip(together, apart, strict=True):
        assert (one.text, one.tokens, one.finish) == (other.text, other.tokens, other.finish)
        assert (one.prompt_tokens, one.output_tokens) == (other.prompt_tokens, other.output_tokens)


def test_leaving_out_logprobs_changes_nothing_else(generate):
    (full,) = generate(asked := request(STORY, 8, seed=7))
    (bare,) = generate(replace(asked, wants_logprobs=False))
    assert (bare.text, bare.tokens, bare.offsets) == (full.text, full.tokens, full.offsets)


def test_logprobs_are_raw_and_surprisal_is_a_lower_bound(generate, codec, reference):
    (done,) = generate(asked := request(STORY, 24, seed=5))
    prompt, tokens = codec.encode(asked).tokens, torch.tensor(done.tokens.tolist())[:, None]
    logits = reference(torch.tensor([prompt + done.tokens.tolist()])).logits[
        0, len(prompt) - 1 : -1
    ]
    raw = logits.log_softmax(-1).gather(1, tokens)[:, 0]
    assert done.logprobs.tolist() == pytest.approx(raw.tolist(), abs=0.05)

    chances = (logits / 0.7).softmax(-1)
    ranked = chances.sort(descending=True)[0]
    nucleus = (ranked * (ranked.cumsum(-1) - ranked < 0.95)).sum(-1)
    surprisal = (nucleus / chances.gather(1, tokens)[:, 0]).log()
    assert (torch.tensor(done.surprisal.tolist()) <= surprisal + 0.05).all()
    assert sum(done.surprisal) > surprisal.sum() / 2


def test_top_logprobs_give_entropy_confidence_and_a_watched_word(generate, codec, reference):
    prompt = Prompt(Preamble(), "Is the sea salty? Reply Yes or No.")
    asked = replace(request(prompt, 4, temperature=0), top_logprobs=True, watch="yes")
    (done,) = generate(asked)
    ids = codec.encode(asked).tokens
    logits = reference(torch.tensor([ids + done.tokens.tolist()])).logits[0, len(ids) - 1 : -1]
    top, tokens = logits.log_softmax(-1).topk(20)
    entropy = -(top.softmax(-1) * top.log_softmax(-1)).sum(-1)
    assert done.confidence.tolist() == pytest.approx((-top.mean(-1)).tolist(), abs=0.1)
    assert done.entropy.tolist() == pytest.approx(entropy.tolist(), abs=0.05)
    yes = [codec.piece(token).strip().lower() == "yes" for token in tokens[0].tolist()]
    assert 0 < done.watched == pytest.approx(float(top[0][yes].exp().sum()), abs=0.02)


def test_characters_that_span_tokens_survive(generate):
    prompt = Prompt(Preamble(), "Repeat: 数学 数学 数学 数学 数学", prefill="数学 数学 数学")
    (done,) = generate(request(prompt, 12, temperature=0))
    assert done.text.startswith(" 数学 数学")
    assert list(done.offsets) == sorted(done.offsets)
    assert len(done.offsets) == len(done.logprobs) > 0


def test_a_prompt_past_the_context_is_refused(generate):
    with pytest.raises(TallyError, match="context"):
        generate(request(Prompt(Preamble(), "word " * 9000)))


def test_top_k_and_min_p_rule_tokens_out(generate):
    greedy = request(STORY, 6, temperature=0)
    hot = replace(request(STORY, 6, temperature=1.5), top_p=1)
    only_best = (replace(hot, shaping=s) for s in (Shaping(top_k=1), Shaping(min_p=0.9999)))
    best, free, *narrowed = (done.text for done in generate(greedy, hot, *only_best))
    assert narrowed == [best, best]
    assert free != best


@pytest.mark.parametrize("shaping", [Shaping(presence_penalty=2), Shaping(repetition_penalty=2)])
def test_a_penalty_changes_a_repetitive_text(generate, shaping):
    plain = request(replace(STORY, prefill="The heron ate a fish, and a fish, and a"), 24, 0, 0)
    before, after = generate(plain, replace(plain, shaping=shaping))
    assert before.text != after.text
