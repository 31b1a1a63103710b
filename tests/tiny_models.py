"""Real architectures with tiny random weights."""

import copy

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast
from transformers.convert_slow_tokenizer import bytes_to_unicode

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


CHAT_TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]\n{{ m.content }}<|end|>\n{% endfor %}[assistant]\n"
    "{% if enable_thinking %}<think>\n{% endif %}"
)


def byte_tokenizer(chat_template=CHAT_TEMPLATE):
    """A token's id is its byte, and 256 ends the turn."""
    vocabulary = {character: byte for byte, character in bytes_to_unicode().items()}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|end|>", chat_template=chat_template
    )


def save_checkpoint(folder, seed=0, chat_template=CHAT_TEMPLATE):
    shape = {"vocab_size": 257, "eos_token_id": 256, "max_position_embeddings": 4096}
    tiny_model(seed=seed, **shape).save_pretrained(folder)
    byte_tokenizer(chat_template).save_pretrained(folder)
    return folder
