"""One text being generated."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

import numpy as np

from tallybench.types import Priority


@dataclass(eq=False, slots=True)
class Sequence:
    prompt: list[int]
    room: int
    temperature: float
    top_p: float
    dice: Random
    ends: Callable[[list[int]], bool]
    priority: Priority = (0, 0)

    output: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    surprisal: list[float] = field(default_factory=list)
    admitted_at: float = 0.0
    seconds: float = 0.0  # from admission to the last token
    engine_seconds: float = 0.0

    # While it runs: the slot of each token so far, and how many of them there are.
    path: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    length: int = 0
    tip: int = 0

    def tokens(self, start: int = 0) -> list[int]:
        return self.prompt[start:] + self.output[max(0, start - len(self.prompt)) :]
