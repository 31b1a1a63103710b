"""Mutual consistency: given the start of a trajectory, does a model reach the same answer?"""

import math
from collections.abc import Sequence
from dataclasses import replace

from tallybench.arms.rstar.markers import states_answer
from tallybench.types import Call, Model, Question


def steps_kept(pieces: Sequence[str], share: float) -> int:
    kept = min(len(pieces) - 1, max(1, math.floor(share * len(pieces) + 0.5)))
    return next((step for step in range(kept) if states_answer(pieces[step])), kept)


async def check(
    question: Question, model: Model, rollout: int, pieces: Sequence[str], ending: Call
) -> Call:
    kept = steps_kept(pieces, model.random("mask", rollout).uniform(0.2, 0.8))
    prompt = replace(model.prompt("solve", question=question.text), prefill="".join(pieces[:kept]))
    return await model.generate(
        prompt, "check", rollout, after=[ending], verification=True, model="discriminator"
    )
