"""Find out what a server can do and which model it really serves, before anything is spent."""

from dataclasses import dataclass
from typing import Any

from tallybench.engines.codec import Codec
from tallybench.engines.server import wire
from tallybench.engines.server.endpoint import Endpoint, Refused
from tallybench.engines.server.evidence import Evidence
from tallybench.engines.uncertainty import TOP
from tallybench.files import hash_value
from tallybench.types import Feature, TallyError

# Short, so that no server answers them from cached blocks, which would change the rounding.
_PROBES = (
    "Invent a name for a boat:",
    "The strangest thing about Tuesday is",
    "A riddle about 47 spoons:",
    "Describe a colour that",
    "Once, under the bridge,",
    "Three unrelated words:",
    "Write a slogan for fog.",
    "Die kleine Stadt am",
)
_AGREEING = 6  # of those: a busy server's rounding may move an answer or two
_TOKENIZER_PROBE = (
    "Tokenizers disagree: 1234567 naïve_snake_case <<48/2=24>> 数学 antidisestablishment"
)


@dataclass(frozen=True)
class Profile:
    api: str
    model: str
    context: int | None
    logprobs: bool
    extras: dict[str, Any]  # further request fields that it accepts
    length_field: str

    @property
    def features(self) -> set[Feature]:
        if self.api == "chat":
            return set()
        return {"continuation", "logprobs"} if self.logprobs else {"continuation"}

    async def send(
        self, endpoint: Endpoint, prompt: object, room: int, fields: dict[str, Any]
    ) -> tuple[wire.Reply, float]:
        body = {"model": self.model, self.length_field: room, **self.extras, **fields}
        if self.api == "chat":
            return await endpoint.call(
                "/chat/completions", body | {"messages": prompt}, wire.read_reply
            )
        body = {"prompt": prompt, "logprobs": wire.TOP_LOGPROBS if self.logprobs else None} | body
        return await endpoint.call("/completions", body, wire.read_reply)

    async def probe(self, endpoint: Endpoint, text: str, **fields: object) -> wire.Reply:
        prompt = [{"role": "user", "content": text}] if self.api == "chat" else text
        uncached = {"cache_prompt": False} if self.extras else {}
        room = 2 if self.logprobs else 16
        return (await self.send(endpoint, prompt, room, {"temperature": 0} | uncached | fields))[0]


async def _card(endpoint: Endpoint, model: str) -> wire.ModelCard:
    try:
        cards = (await endpoint.call("/models", None, wire.read_models))[0].data
    except Refused:
        return wire.ModelCard(model)
    for card in cards:
        if card.id == model:
            return card
    # Some servers answer to any name, and the numbers would be credited to the wrong model.
    served = ", ".join(card.id for card in cards[:10])
    raise TallyError(f"{endpoint.url} serves {served}, not {model}: set model.served_as.")


async def discover(endpoint: Endpoint, model: str, api: str, thinking: bool) -> Profile:
    context = (await _card(endpoint, model)).max_model_len
    raw = wire.PLAIN_SAMPLING | {"return_token_ids": True, "skip_special_tokens": False}
    templated = wire.PLAIN_SAMPLING | {"chat_template_kwargs": {"enable_thinking": thinking}}
    candidates = [
        Profile("completions", model, context, True, raw, "max_tokens"),
        Profile("completions", model, context, False, raw, "max_tokens"),
        Profile("chat", model, context, False, templated, "max_tokens"),
        Profile("chat", model, context, False, {}, "max_tokens"),
        Profile("chat", model, context, False, {}, "max_completion_tokens"),
    ]
    refusal: Exception = TallyError(f"{endpoint.url} gave no usable reply.")
    for profile in (candidate for candidate in candidates if api in ("auto", candidate.api)):
        try:
            reply = await profile.probe(endpoint, _PROBES[4])
        except Refused as error:
            refusal = error
            continue
        if not profile.logprobs or Evidence.of(reply.choices[0]).logprobs:
            return profile
    raise refusal


async def gives_top_logprobs(endpoint: Endpoint, profile: Profile) -> bool:
    if not profile.logprobs:
        return False
    try:
        reply = await profile.probe(endpoint, _PROBES[4], logprobs=TOP)
    except Refused:
        return False
    # Not all of them: tokens that print alike share one entry in vLLM's form.
    return any(len(top) > TOP // 2 for top in Evidence.of(reply.choices[0]).tops)


async def check_tokenizer(endpoint: Endpoint, profile: Profile, codec: Codec) -> None:
    """We send token ids, which another model's tokenizer would turn into noise."""
    usage = (await profile.probe(endpoint, _TOKENIZER_PROBE)).usage
    ours = codec.count(_TOKENIZER_PROBE)
    if usage and usage.prompt_tokens and usage.prompt_tokens - ours not in (0, 1):  # 1: a BOS
        raise TallyError(
            f"{endpoint.url} reads a test text as {usage.prompt_tokens} tokens, but the tokenizer "
            f"of model.name gives {ours}: set model.name to the model that it serves."
        )


@dataclass(frozen=True)
class Fingerprint:
    """Names and dates do not tell whether the weights changed; answers do."""

    described: str
    answers: list[str]
    software: str | None

    def matches(self, other: "Fingerprint") -> bool:
        agreeing = sum(a == b for a, b in zip(self.answers, other.answers, strict=False))
        return self.described == other.described and agreeing >= _AGREEING


async def fingerprint(endpoint: Endpoint, profile: Profile) -> Fingerprint:
    card = await _card(endpoint, profile.model)
    replies = [await profile.probe(endpoint, text) for text in _PROBES]  # in turn: no batching
    # Hosted chat APIs spread requests over backends with different fingerprints.
    software = replies[0].system_fingerprint if profile.api == "completions" else None
    return Fingerprint(
        hash_value([card.id, card.root, card.meta, replies[0].model, software, vars(profile)]),
        [hash_value(repr(reply.choices[0]))[:16] for reply in replies],
        software,
    )
