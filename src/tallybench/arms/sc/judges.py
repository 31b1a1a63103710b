"""The calls in which the model judges its own samples: P(True), and Universal SC."""

import re
from collections.abc import Sequence

from tallybench.arms.base import reply_of
from tallybench.arms.sc.options import Options
from tallybench.types import Call, ContextOverflow, Event, Model, Note, Question

_NAMED = re.compile(r"\bsolution\W{0,4}(\d{1,4})\b|\A\W*(\d{1,4})\W*\Z", re.IGNORECASE)


async def verify(
    question: Question, model: Model, options: Options, sample: Call, index: int
) -> Event:
    """One token, read for its chance of being a yes."""
    return await model.generate(
        model.prompt("verify", question=question.text, solution=reply_of(sample)),
        "verify",
        index,
        kind="part",
        after=[sample],
        temperature=0,
        max_new_tokens=1,
        verification=True,
        model=options.model,
        watch="yes",
    )


async def select(
    question: Question, model: Model, options: Options, samples: Sequence[Call]
) -> Event:
    numbered = (f"Solution {n}:\n{reply_of(sample)}" for n, sample in enumerate(samples, 1))
    try:
        return await model.generate(
            model.prompt("select", question=question.text, solutions="\n\n".join(numbered)),
            "select",
            len(samples),
            kind="part",
            after=samples,
            temperature=0,
            verification=True,
            model=options.model,
        )
    except ContextOverflow:
        return Note(f"overflow/{len(samples)}", {})


def selected(reply: Call, samples: int) -> int | None:
    """The index of the sample that the judge names, if it is one of them."""
    named = _NAMED.search(reply_of(reply))
    number = int(named[1] or named[2]) if named else 0
    return number - 1 if 1 <= number <= samples else None
