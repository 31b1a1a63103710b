"""When to stop sampling. A rule sees only the answers paid for so far, in index order."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache

from tallybench.arms.sc.options import Options, Rule
from tallybench.arms.vote import winner

Pool = Sequence[str | None]


@cache
def leader_confidence(first: int, second: int) -> float:
    """P(Beta(first + 1, second + 1) > 1/2), as an exact binomial sum."""
    trials = first + second + 1
    return sum(math.comb(trials, wins) for wins in range(first + 1)) / (1 << trials)


def _settled(rule: Rule, seen: Pool, options: Options) -> str | None:
    """The answer, if the rule stops here."""
    if rule == "esc":
        window = seen[-options.esc_window :]
        return window[0] if len(seen) % options.esc_window == 0 and len(set(window)) == 1 else None
    votes = Counter(answer for answer in seen if answer is not None)
    first, second, *_ = *sorted(votes.values(), reverse=True), 0, 0
    if rule == "lead":
        return winner(seen) if first - second >= options.lead else None
    return winner(seen) if leader_confidence(first, second) >= options.adaptive_confidence else None


def stop(rule: Rule, pool: Pool, options: Options) -> tuple[int, str | None]:
    """How many samples the rule takes, and its answer."""
    for taken in range(1, len(pool) + 1):
        if (answer := _settled(rule, pool[:taken], options)) is not None:
            return taken, answer
    return len(pool), winner(pool)


def still_needed(rule: Rule, seen: Pool, options: Options) -> int:
    """The fewest further samples after which it could stop. Drawn together, none is wasted."""
    hoped = [*seen]
    leader = winner(seen) or "any answer"
    while len(hoped) < options.samples and not (hoped and _settled(rule, hoped, options)):
        hoped.append(leader)
    return len(hoped) - len(seen)
