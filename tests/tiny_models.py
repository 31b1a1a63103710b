"""Real architectures with tiny random weights."""

import copy

import torch
from transformers import AutoConfig, AutoModelForCausalLM

SHAPE = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 1024,
    "initializer_range": 0.15,  # large enough that attention to a wrong key shows in the logits
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
MIXED_LAYERS = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
ARCHITECTURES = {
    "llama": {"num_attention_heads": 6, "hidden_size": 96},
    "qwen2": {"use_sliding_window": True, **MIXED_LAYERS},
    "qwen3": {},
    "mistral": {"sliding_window": 24},
    "phi3": {"num_key_value_heads": 4, "sliding_window": 40},
    "gemma": {"num_key_value_heads": 1},
    "gemma3_text": MIXED_LAYERS,
    # The fast path does not cover these.
    "gemma2": {"attn_logit_softcapping": 2.0, **MIXED_LAYERS},
    "gpt2": {},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}


def tiny_model(architecture="llama", seed=0, **changes):
    torch.manual_seed(seed)
    config = AutoConfig.for_model(architecture, **SHAPE | ARCHITECTURES[architecture] | changes)
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    return model.eval().requires_grad_(False)


def twins(architecture, device="cpu"):
    """One model to hand to the engine, which changes it, and one to compare with."""
    model = tiny_model(architecture).to(device)
    return model, copy.deepcopy(model)
