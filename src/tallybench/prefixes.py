"""How much two texts, or two lists of tokens, share at their start."""

from collections.abc import Iterable
from itertools import takewhile
from operator import eq


def shared_length(first: Iterable[object], second: Iterable[object]) -> int:
    return sum(takewhile(bool, map(eq, first, second, strict=False)))
