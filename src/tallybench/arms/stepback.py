"""StepBack: keep a draft up to its suspected error, and resample only the rest."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from pydantic import NonNegativeFloat, PositiveInt

from tallybench.arms.base import ArmOptions, calls_of
from tallybench.arms.locators import READS_LOGPROBS, Control, Cut, Locator, locate
from tallybench.arms.steps import split_steps
from tallybench.arms.vote import plurality
from tallybench.types import Answers, Call, Decision, Event, Feature, Model, Note, Question, Trace


class Options(ArmOptions):
    drafts: PositiveInt = 2
    suffixes: PositiveInt = 12
    locator: Locator = "nll_rise"
    threshold: NonNegativeFloat = 0.1
    controls: frozenset[Control] = frozenset()

    @property
    def needs(self) -> set[Feature]:
        return {"continuation", "logprobs"} if self.locator in READS_LOGPROBS else {"continuation"}

    @property
    def chain(self) -> int:
        return 2

    @property
    def calls(self) -> int:
        return self.drafts + self.suffixes * (1 + len(self.controls))

    @property
    def pool(self) -> int:
        return self.drafts


async def search(question: Question, model: Model, options: Options) -> Trace:
    drafts = await asyncio.gather(*map(model.sample, range(options.drafts)))

    def cut_of(locator: Locator, index: int) -> Cut:
        dice = model.random("cut", index)
        return locate(locator, drafts[index].completion, options.threshold, dice)

    cuts = [cut_of(options.locator, index) for index in range(options.drafts)]
    trace: list[Event] = [*drafts]
    trace += [_note(f"cut/{index}", index, drafts[index], cut) for index, cut in enumerate(cuts)]
    target = next((index for index, cut in enumerate(cuts) if cut.flagged), None)
    if target is None:
        return trace

    kept = {cuts[target].kept}
    for control in sorted(options.controls):
        cut = cut_of(control, target)
        trace.append(_note(f"control/{control}", target, drafts[target], cut))
        kept.add(cut.kept)
    solve = model.prompt("solve", question=question.text)
    steps = split_steps(drafts[target].text)
    # Locators that agree on a cut share its suffixes. Choosing the target took the drafts up to it.
    suffixes = (
        model.generate(
            replace(solve, prefill="".join(steps[:count])),
            _suffix_role(target, count),
            index,
            after=drafts[: target + 1],
        )
        for count in sorted(kept)
        for index in range(options.suffixes)
    )
    return [*trace, *await asyncio.gather(*suffixes)]


def decide(trace: Trace, answers: Answers, options: Options) -> Iterator[Decision]:
    drafts = calls_of(trace, "sample")
    notes = {event.name: event for event in trace if isinstance(event, Note)}
    cuts = (notes[f"cut/{index}"] for index in range(options.drafts))
    chosen = {"": next((cut for cut in cuts if cut.data["flagged"]), None)}
    chosen |= {control: notes.get(f"control/{control}") for control in sorted(options.controls)}
    for variant, cut in chosen.items():
        details = cut.data if cut else {"flagged": False}
        suffixes = calls_of(trace, _suffix_role(details["draft"], details["kept"])) if cut else []
        for count in range(options.suffixes + 1):
            yield plurality(count, [*drafts, *suffixes[:count]], answers, variant, **details)


def _suffix_role(draft: int, kept: int) -> str:
    return f"suffix/{draft}/{kept}"


def _note(name: str, index: int, draft: Call, cut: Cut) -> Note:
    steps = len(split_steps(draft.text))
    return Note(name, {"draft": index, "steps": steps, "kept": cut.kept, "flagged": cut.flagged})
