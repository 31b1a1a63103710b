"""What an arm sees of the model, for one question and repeat."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from random import Random

from tallybench.calls.dispatcher import Dispatcher
from tallybench.files import hash_value
from tallybench.parsers import Parser
from tallybench.prompts import PromptPack
from tallybench.settings import Decoding, Settings
from tallybench.thinking import format_of, starts_thinking
from tallybench.types import (
    SAMPLE_ROLES,
    Call,
    CallKind,
    Completion,
    ContextOverflow,
    ModelRole,
    Preamble,
    Priority,
    Prompt,
    Question,
    Request,
    TallyError,
    ToolCall,
    Trace,
)

_SHORTEST_QUOTE = 12  # characters; anything shorter could be in a prompt by chance


@lru_cache(maxsize=4096)
def _first_seed(run_seed: int, repeat: int, question: str, role: str) -> int:
    return int(hash_value([run_seed, repeat, question, role]), 16) % 2**31


def derive_seed(run_seed: int, repeat: int, question: str, role: str, index: int) -> int:
    return (_first_seed(run_seed, repeat, question, role) + index) % 2**31


@dataclass
class Session:
    dispatcher: Dispatcher
    settings: Settings
    prompts: PromptPack
    parser: Parser
    question: Question
    repeat: int
    priority: Priority
    decoding: Decoding  # the arm's own
    # Arms share samples, so if one needs a model's top logprobs, all ask for them.
    top_logprobs_of: Collection[ModelRole] = ()
    reads_logprobs: bool = True  # of calls other than samples, whose logprobs a guard reads
    _made: dict[str, str | None] = field(default_factory=dict)  # call name -> key, once known
    _returned: dict[str, str] = field(default_factory=dict)  # a text -> the last call that gave it
    _consulted: list[str] = field(default_factory=list)  # calls whose answers the arm has read
    _read: list[str] = field(default_factory=list)  # those answers

    @property
    def max_tokens(self) -> int:
        return self.decoding.max_tokens

    @property
    def consulted_parser(self) -> bool:
        return bool(self._consulted)

    @property
    def end_of_thinking(self) -> str:
        opening = self.dispatcher.backends["generator"].opens_thinking
        return opening and format_of(opening).ending

    def prompt(self, task: str, **fields: str) -> Prompt:
        return self.prompts.prompt(task, **fields)

    @cached_property
    def _solve(self) -> Prompt:
        return self.prompt("solve", question=self.question.text)

    async def sample(
        self, index: int, after: Iterable[Call] = (), model: ModelRole = "generator"
    ) -> Call:
        prompt, role = self._solve, SAMPLE_ROLES[model]
        return await self.generate(prompt, role, index, kind="sample", after=after, model=model)

    async def generate(
        self,
        prompt: Prompt,
        role: str,
        index: int = 0,
        *,
        kind: CallKind = "solution",
        after: Iterable[Call | ToolCall] = (),
        temperature: float | None = None,
        max_new_tokens: int | None = None,
        verification: bool = False,
        model: ModelRole = "generator",
        watch: str = "",
        top_logprobs: bool = False,
    ) -> Call:
        waited = tuple(event.name for event in after) or self._implied_by(prompt)
        decoding, answering = (
            self.decoding,
            model if model in self.dispatcher.backends else "generator",
        )
        if prompt.prefill and not starts_thinking(prompt.prefill):
            # A model that thinks takes up a half-written text inside its thinking.
            opening = self.dispatcher.backends[answering].opens_thinking
            prompt = replace(prompt, prefill=opening + prompt.prefill)
        temperature = decoding.temperature if temperature is None else temperature
        room = self.max_tokens if max_new_tokens is None else max_new_tokens
        top_logprobs |= bool(watch) or (kind == "sample" and model in self.top_logprobs_of)
        request = Request(
            prompt,
            temperature,
            # Greedy decoding ignores both, so every seed and repeat shares one call.
            top_p=decoding.top_p if temperature else 1.0,
            seed=self._seed(role, index) if temperature else 0,
            max_tokens=self.max_tokens,
            max_new_tokens=min(room, self.max_tokens),
            model=answering,
            top_logprobs=top_logprobs,
            watch=watch,
            shaping=decoding.shaping(sampled=bool(temperature)),
            wants_logprobs=top_logprobs or kind == "sample" or self.reads_logprobs,
        )
        call = await self._call(f"{role}/{index}", request, kind, waited, verification)
        self._returned[call.completion.text.strip()] = call.name
        return call

    async def resume(
        self,
        call: Call,
        role: str,
        index: int = 0,
        *,
        at: int | None = None,
        max_new_tokens: int | None = None,
    ) -> Call:
        request, done = call.request, call.completion
        if at and not done.offsets:
            raise TallyError("A sample can be forked at a token only on an engine with logprobs.")
        starts = [0, *done.offsets[1:]]
        end = starts[at] if at is not None and at < len(starts) else None
        # A character that the cut has split is written again.
        kept = request.prompt.prefill + done.text[:end].rstrip("\ufffd")
        # A stop string may have begun before the cut.
        stops = request.prompt.stop
        rests = (s[n:] for s in stops for n in range(1, len(s)) if kept.endswith(s[:n]))
        return await self.generate(
            replace(request.prompt, prefill=kept, stop=tuple(dict.fromkeys([*stops, *rests]))),
            role,
            index,
            kind="solution" if call.kind == "sample" else call.kind,
            after=[call],
            temperature=request.temperature,
            max_new_tokens=max_new_tokens,
            verification=call.verification,
            model="discriminator" if request.model == "discriminator" else "generator",
            top_logprobs=request.top_logprobs,
        )

    async def rate(
        self, steps: Sequence[str], role: str, index: int = 0, *, after: Iterable[Call | ToolCall]
    ) -> Call:
        if "verifier" not in self.dispatcher.backends:
            raise TallyError("An arm asks for a reward: set `verifier`.")
        shown = json.dumps(list(steps) or [""], ensure_ascii=False)
        request = Request(
            Prompt(Preamble(), self.question.text, (), shown), 0, 1, 0, 0, 0, "verifier"
        )
        waited = tuple(event.name for event in after)
        return await self._call(f"{role}/{index}", request, "part", waited, True)

    async def _call(
        self,
        name: str,
        request: Request,
        kind: CallKind,
        waited: tuple[str, ...],
        verification: bool,
    ) -> Call:
        if name in self._made:
            raise TallyError(f"An arm made two calls named {name}: give each its own index.")
        self._made[name] = None
        try:
            key, completion = await self.dispatcher.complete(request, self.priority)
        except ContextOverflow:
            del self._made[name]  # an arm may carry on without it
            raise
        self._made[name] = key
        return Call(name, key, request, completion, kind, waited, verification)

    def _implied_by(self, prompt: Prompt) -> tuple[str, ...]:
        """An arm that names nothing in `after` still pays for what it quotes or has looked at."""
        asked = (prompt.user + prompt.prefill).replace(self.question.text, "")
        texts = self._returned.items() if len(asked) >= _SHORTEST_QUOTE else ()
        quoted = (name for text, name in texts if len(text) >= _SHORTEST_QUOTE and text in asked)
        return tuple(dict.fromkeys([*self._consulted, *quoted]))

    async def score(self, text: str) -> Completion:
        """The model's view of a given solution, as if it had written it."""
        prompt = replace(self._solve, stop=())
        request = Request(prompt, 0, 1, 0, 0, 0, top_logprobs=True, forced=text)
        return (await self.dispatcher.complete(request, self.priority))[1]

    def answer(self, call: Call) -> str | None:
        self._consulted.append(call.name)
        place = f"{call.name} of question {self.question.id}"
        answer = self.parser.parse(call.text, call.completion.finish, place, self.question).value
        if answer is None or self.parser.kind.one_spelling:
            return answer
        self._read.append(answer)
        return self.parser.kind.representatives(self._read)[answer]

    def random(self, role: str, index: int = 0) -> Random:
        return Random(self._seed(role, index))

    def _seed(self, role: str, index: int) -> int:
        return derive_seed(self.settings.seed, self.repeat, self.question.id, role, index)

    def check(self, trace: Trace, arm: str) -> None:
        """A call left out of the trace would go uncharged."""
        listed = {event.name: event.key for event in trace if isinstance(event, Call)}
        if not listed or listed != self._made:
            odd = sorted({name for name, _ in listed.items() ^ self._made.items()})
            raise TallyError(f"The trace of arm '{arm}' must list the calls it made: see {odd}.")
        seen: set[str] = set()
        for event in trace:
            if event.name in seen or not seen.issuperset(getattr(event, "after", ())):
                raise TallyError(
                    f"In the trace of arm '{arm}', {event.name} is doubled or precedes a call "
                    "that it waited for."
                )
            seen.add(event.name)
