"""The requests we send and the replies we accept, across vLLM, SGLang and llama.cpp."""

from typing import Any

import msgspec

from tallybench.engines.server.endpoint import Transient
from tallybench.engines.uncertainty import TOP
from tallybench.types import Request

TOP_LOGPROBS = 2  # the fewest that bound a token's probability when it is the likeliest one
_MOST_STOPS = 4  # the protocol's limit; any others are applied to the reply

# Whatever is left out, a server fills in from its own defaults or the model's.
PLAIN_SAMPLING = {
    "top_k": -1,
    "min_p": 0,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "repetition_penalty": 1,
    "repeat_penalty": 1,
    "samplers": ["temperature", "top_p"],  # llama.cpp would apply top-p before temperature
}


def sampling(request: Request, thinking: bool) -> dict[str, Any]:
    body = {"temperature": request.temperature, "top_p": request.top_p, "seed": request.seed}
    # A server would stop inside the thinking too.
    stop = () if thinking else request.prompt.stop[:_MOST_STOPS]
    body |= {"logprobs": TOP} if request.top_logprobs else {}
    return body | ({"stop": stop} if stop else {})


class Alternative(msgspec.Struct):
    logprob: float | None
    token: str = ""


class TokenEntry(msgspec.Struct):
    token: str
    logprob: float
    id: int | None = None
    top_logprobs: list[Alternative] = []


class Logprobs(msgspec.Struct):
    tokens: list[str] = []
    token_logprobs: list[float] = []
    top_logprobs: list[dict[str, float] | None] | None = None
    content: list[TokenEntry] | None = None  # llama.cpp's form


class Message(msgspec.Struct):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class Choice(msgspec.Struct):
    finish_reason: str | None = None
    text: str | None = None
    message: Message | None = None
    token_ids: list[int] | None = None
    logprobs: Logprobs | None = None


class Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Reply(msgspec.Struct):
    choices: list[Choice]
    id: str | None = None
    model: str | None = None
    system_fingerprint: str | None = None
    usage: Usage | None = None


class ModelCard(msgspec.Struct):
    id: str
    root: str | None = None
    max_model_len: int | None = None
    meta: dict[str, Any] | None = None


class ModelList(msgspec.Struct):
    data: list[ModelCard]


_REPLY = msgspec.json.Decoder(Reply)
read_models = msgspec.json.Decoder(ModelList).decode


def read_reply(content: bytes) -> Reply:
    """A reply that is not a finished answer is a failed attempt, never a wrong answer."""
    reply = _REPLY.decode(content)
    if len(reply.choices) != 1:
        raise Transient(f"a reply with {len(reply.choices)} choices")
    choice = reply.choices[0]
    if choice.finish_reason not in ("stop", "length"):
        raise Transient(f"a reply that ended with {choice.finish_reason!r:.40}")
    if choice.text is None and choice.message is None:
        raise Transient("a reply with no text")
    return reply
