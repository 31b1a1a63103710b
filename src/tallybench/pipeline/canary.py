"""A weak test of sampling for engines that give no logprobs."""

import asyncio

from tallybench.types import Model, Preamble, Prompt

_PROMPT = Prompt(Preamble(), "Make up a long, odd story about any three objects that you choose.")
_SAMPLES, _TOKENS = 8, 64


async def canary_repeats(model: Model) -> bool:
    """Whether two answers to an open-ended prompt start with the same 64 tokens."""
    draws = (
        model.generate(_PROMPT, "canary", index, kind="part", max_new_tokens=_TOKENS)
        for index in range(_SAMPLES)
    )
    return len({call.text for call in await asyncio.gather(*draws)}) < _SAMPLES
