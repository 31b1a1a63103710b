"""Tell one served model from another by its answers to fixed prompts, which we call probes.

A busy or hosted server does not repeat itself exactly, so each probe is asked several times. That
shows how far its replies lie apart by chance, and only a greater distance counts as a change.
"""

import asyncio
import re
from collections.abc import Sequence
from itertools import combinations, product

import msgspec

from tallybench.engines.server.endpoint import Endpoint, Filtered
from tallybench.engines.server.evidence import Evidence
from tallybench.engines.server.profile import Profile
from tallybench.prefixes import shared_length

# Short, so that no server answers them from cached blocks, which would change the rounding.
OPEN_ENDED = (
    "Invent a name for a boat:",
    "The strangest thing about Tuesday is",
    "A riddle about 47 spoons:",
    "Describe a colour that",
    "Once, under the bridge,",
    "Three unrelated words:",
    "Write a slogan for fog.",
    "Die kleine Stadt am",
)
# Where every reply is sampled, a strong model still repeats its answers to these.
_SUMS = tuple(
    f"Reply with only the number. What is {left} * {right}?"
    for left, right in ((47, 83), (386, 79), (7349, 586), (83741, 6937))
)
_ROUNDS = 4  # with four replies on each side, a probe moves by chance about once in 100 at worst
_ENOUGH = 3  # probes that must move to show a change, or hold steady to vouch for a model
_KEPT, _TELLING = 80, 8  # characters: of a reply, and of a shared start that says something
_NUMBER = re.compile(r"\d+")


class Answer(msgspec.Struct, frozen=True):
    text: str = ""
    numbers: tuple[float, ...] = ()  # its logprobs, or else its length
    thought: str = ""
    prompt_tokens: int | None = None
    model: str | None = None
    software: str | None = None


Answers = dict[str, list[Answer]]  # by probe


class Prober:
    """Asks each probe only as often as a comparison needs, and remembers the replies."""

    def __init__(self, endpoint: Endpoint, profile: Profile, room: int):
        self._endpoint, self._profile, self._room = endpoint, profile, room
        probes = OPEN_ENDED + _SUMS if profile.api == "chat" else OPEN_ENDED
        self.answers: Answers = {probe: [] for probe in probes}

    async def in_full(self) -> Answers:
        for times in range(1, _ROUNDS + 1):
            await self.ask(list(self.answers), times)
        return self.answers

    async def shows_change_from(self, known: Answers) -> bool:
        # Replies that share nothing can never be told from others.
        suspects = [p for p, old in known.items() if p in _SUMS or _spread(old) < (1, 0)]
        for times in range(1, _ROUNDS + 1):
            if len(suspects) < _ENOUGH:
                break
            await self.ask(suspects, times)
            suspects = [p for p in suspects if _moved(p, known[p], self.answers[p])]
        return len(suspects) >= _ENOUGH

    async def ask(self, probes: Sequence[str], times: int) -> None:
        due = [probe for probe in probes if len(self.answers[probe]) < times]
        if self._profile.logprobs:  # in turn, since batching would blur the numbers
            answers = [await self._answer(probe) for probe in due]
        else:
            answers = await asyncio.gather(*map(self._answer, due))
        for probe, answer in zip(due, answers, strict=True):
            self.answers[probe].append(answer)

    async def _answer(self, probe: str) -> Answer:
        try:
            reply = await self._profile.ask(self._endpoint, probe, self._room)
        except Filtered:
            return Answer()
        text, evidence = reply.content, Evidence.of(reply.choice)
        if probe in _SUMS:
            text = "".join(_NUMBER.findall(text.replace(",", ""))[-1:])
        tops = (logprob for top in evidence.tops for logprob in sorted(top.values()))
        numbers = (*evidence.logprobs, *tops) or (reply.counts.output(),)
        described = (reply.counts.prompt_tokens, reply.model, reply.system_fingerprint)
        return Answer(text[:_KEPT], numbers, reply.thought[:_KEPT], *described)


def _distance(one: Answer, other: Answer) -> tuple[float, float]:
    """How early the texts part; then, for equal texts, how far the numbers do."""
    if one.text != other.text:
        return 1 / (1 + shared_length(one.text, other.text)), 0
    return 0, max((abs(a - b) for a, b in zip(one.numbers, other.numbers, strict=False)), default=0)


def _spread(answers: Sequence[Answer]) -> tuple[float, float]:
    return max((_distance(*pair) for pair in combinations(answers, 2)), default=(0, 0))


def _moved(probe: str, old: Sequence[Answer], new: Sequence[Answer]) -> bool:
    if probe in _SUMS:
        then, now = ({answer.text for answer in side} for side in (old, new))
        return then.isdisjoint(now) and 1 in (len(then), len(now))
    return min(_distance(*pair) for pair in product(old, new)) > max(_spread(old), _spread(new))


def can_vouch(answers: Answers, logprobs: bool) -> bool:
    """Whether another model would probably answer noticeably differently."""
    texts = [[answer.text for answer in answers[probe]] for probe in OPEN_ENDED]
    steady = [first for first, *rest in texts if set(rest) == {first}]
    if logprobs:
        return len(steady) >= _ENOUGH
    # What the first and the last in order share, they all do.
    shared = (min(some)[: shared_length(min(some), max(some))] for some in texts)
    starts = {start for start in shared if len(start) >= _TELLING}
    return len((starts | set(steady)) - {""}) >= _ENOUGH


def varies(answers: Answers, part: str) -> bool:
    """Whether the `text` or the `thought` of nearly every probe differs between its replies."""
    kinds = [len({getattr(answer, part) for answer in answers[probe]}) for probe in OPEN_ENDED]
    return sum(count > 1 for count in kinds) >= len(OPEN_ENDED) - 2
