"""Checkpoint folders, adapters, base models and reasoning models, on the local engine."""

import os
from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from scripted import ScriptedEngine
from tiny_models import CHAT_TEMPLATE, byte_tokenizer, save_checkpoint
from transformers import AutoModelForCausalLM
from workspaces import row, tallybench

from tallybench.engines.codec import Codec
from tallybench.prefixes import shared_length
from tallybench.settings import ModelSettings
from tallybench.types import Preamble, Prompt, Request, TallyError

PROMPT = Prompt(Preamble("Be brief.", (("Q: 1?", "One."),)), "Q: 2?", stop=("\nQ:",))
REQUEST = Request(PROMPT, 0, 1, 0, 64, 64)


@pytest.fixture
def workspace(workspace):
    workspace.set(arms={"greedy": {}}, data={"size": 1}, decoding={"max_tokens": 12})
    return workspace


def only_call(workspace):
    return workspace.searches()[0].calls[0]


def test_overwritten_weights_regenerate(workspace, tmp_path):
    weights = save_checkpoint(tmp_path / "model") / "model.safetensors"
    workspace.set(model={"name": str(weights.parent)})
    assert workspace.generate() == 1
    first, stamp = only_call(workspace), weights.stat()
    (weights.parent / "trainer_state.json").write_text("{}")
    assert workspace.generate() == 0
    save_checkpoint(weights.parent, seed=1)
    os.utime(weights, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert workspace.generate() == 1
    assert only_call(workspace).completion.tokens != first.completion.tokens


def test_a_lora_adapter_gives_what_peft_gives(workspace, checkpoint, tmp_path):
    workspace.set(engine={"precision": "fp32"})  # as the reference is, on any CPU
    workspace.generate()
    plain = only_call(workspace).completion
    torch.manual_seed(0)
    lora = LoraConfig(r=4, target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    adapted = get_peft_model(AutoModelForCausalLM.from_pretrained(checkpoint), lora).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    workspace.set(model={"adapter": str(tmp_path / "adapter")})
    assert workspace.generate() == 1
    call = only_call(workspace)
    prompt = Codec.load(checkpoint, ModelSettings(name="tiny")).encode(call.request).tokens
    expected = adapted.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)
    assert call.completion.tokens.tolist() == expected[0, len(prompt) :].tolist()
    assert call.completion.tokens != plain.tokens


def test_folders_that_hold_no_model_are_named(workspace, tmp_path):
    workspace.set(model={"name": "./missing"})
    with pytest.raises(TallyError, match=r"no folder \./missing"):
        workspace.generate()
    workspace.set(model={"name": str(tmp_path)})
    with pytest.raises(TallyError, match=r"no config\.json"):
        workspace.generate()


def codec(template, **model):
    return Codec(byte_tokenizer(template), ModelSettings(name="tiny", **model), [], 512)


def test_a_base_model_gets_plain_text():
    text = "Be brief.\n\nQ: 1?\nAnswer:\nOne.\n\nQ: 2?\nAnswer:\n"
    assert codec(None).render(PROMPT) == codec("{{ 1 }}", chat=False).render(PROMPT) == text
    continued = codec(None).encode(replace(REQUEST, prompt=replace(PROMPT, prefill="Tw")))
    assert (bytes(continued.tokens).decode(), continued.room) == (text + "Tw", 62)


def test_thinking_is_exempt_from_stop_strings_and_keeps_its_opening_tag():
    thinker = codec("{% if enable_thinking %}<think>\n{% endif %}", thinking=True)
    opening = thinker.encode(REQUEST).opening
    assert not thinker.ends(list(b"hm\nQ:"), PROMPT, opening)
    output = list(b"hm\nQ: </think>4\nQ:")
    assert thinker.ends(output, PROMPT, opening)
    decoded = thinker.decode(output, PROMPT, opening)
    assert (decoded.text, decoded.offsets[0]) == ("<think>\nhm\nQ: </think>4", 8)
    with pytest.raises(TallyError, match="always thinks"):
        codec("<think>").encode(REQUEST)


def test_offsets_point_at_the_start_of_a_character_that_spans_tokens():
    decoded = codec(None).decode([*"a€b".encode(), 256], PROMPT, "")
    assert (decoded.text, decoded.offsets.tolist()) == ("a€b", [0, 1, 1, 1, 2, 3])


def test_unclosed_thinking_is_no_answer_under_any_parser(workspace):
    workspace.set(parser="data/parsers/last-number.py", decoding={"max_tokens": 99})
    summary = workspace.run(ScriptedEngine(lambda *_: "<think>The answer is 4."))
    assert row(summary, "greedy@1")["unanswered"] == 1


def test_an_arm_that_reads_a_first_token_refuses_a_thinking_model(workspace):
    workspace.set(model={"thinking": True}, arms={"sc": {"reducers": ["p_true"]}})
    with pytest.raises(TallyError, match=r"'sc'.*thinking"):
        workspace.generate()


def test_fetch_lists_what_is_ready(workspace, smollm):
    workspace.set(model=smollm)
    assert tallybench("fetch").splitlines() == [
        "Ready: 1 questions of file",
        f"Ready: {smollm['name']}",
    ]


def test_a_control_token_in_a_question_stays_text():
    asked = replace(REQUEST, prompt=Prompt(Preamble(), "a<|end|>b", prefill="c"))
    tokens = codec(CHAT_TEMPLATE).encode(asked).tokens
    assert tokens == [*b"[user]\na<|end|>b", 256, *b"\n[assistant]\nc"]


def test_a_template_that_writes_the_date_gets_a_fixed_one():
    assert codec("{{ strftime_now('%d %b %Y') }}").render(PROMPT) == "01 Jan 2025"


def test_thinking_that_was_not_asked_for_is_exempt_from_stop_strings_too():
    text = "<think>\nQ: hm</think>4"
    assert codec(None).decode([*text.encode(), 256], PROMPT, "").text == text


@pytest.mark.parametrize("unit", ["6 ÷ 2 ≈ √9: ".encode(), b"a\xe2\x82b", b"\xff"])
def test_characters_that_span_tokens_are_decoded_in_linear_time(unit, monkeypatch):
    output, reader, decoded = list(unit * (4000 // len(unit))), codec(None), []
    text_of = reader._text
    monkeypatch.setattr(reader, "_text", lambda ids: decoded.append(len(ids)) or text_of(ids))
    assert not any(reader.ends(output[:n], PROMPT, "") for n in range(1, len(output)))
    offsets = reader.decode(output, PROMPT, "").offsets
    assert sum(decoded) < 20 * len(output)
    text = bytes(output).decode(errors="replace")
    heads = (bytes(output[:n]).decode(errors="replace") for n in range(60))
    assert offsets[:60].tolist() == [shared_length(head, text) for head in heads]
    assert len(text) - 2 <= offsets[-1] <= len(text)
