"""Greedy decoding: one call at temperature 0."""

from collections.abc import Iterator

from tallybench.arms.base import ArmOptions, calls_of
from tallybench.arms.vote import plurality
from tallybench.types import Answers, Decision, Model, Question, Trace


async def search(question: Question, model: Model, options: ArmOptions) -> Trace:
    prompt = model.prompt("solve", question=question.text)
    return [await model.generate(prompt, "greedy", temperature=0)]


def decide(trace: Trace, answers: Answers, options: ArmOptions) -> Iterator[Decision]:
    yield plurality(1, calls_of(trace, "greedy"), answers)
