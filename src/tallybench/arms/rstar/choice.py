"""The answer after each snapshot of a search, from its trace alone."""

from collections.abc import Iterator

from tallybench.arms.base import notes_of
from tallybench.arms.rstar.options import Options
from tallybench.arms.rstar.tree import Node, State, reward_of_newest
from tallybench.arms.vote import winner
from tallybench.types import Answers, Decision, Note, Trace


def decide(trace: Trace, answers: Answers, options: Options) -> Iterator[Decision]:
    rollouts = notes_of(trace, "node")
    for budget in options.snapshots:
        yield from _snapshot(budget, rollouts[:budget], answers)


def _snapshot(budget: int, rollouts: list[Note], answers: Answers) -> Iterator[Decision]:
    pool = [answers[note.data["ending"]] if note.data["ending"] else None for note in rollouts]
    nodes = _replay(rollouts, pool)
    checks = {n: f"check/{n}" for n in range(len(rollouts)) if f"check/{n}" in answers}
    survivors = [
        n for n, name in checks.items() if pool[n] is not None and answers[name] == pool[n]
    ]

    def rank(number: int) -> tuple[float, int]:
        # One division, so that equal scores compare equal. The pool's size is common to all.
        votes, node = pool.count(pool[number]), nodes[number]
        return node.reward * votes / node.visits, votes

    best = max(survivors, key=rank, default=None)
    made = tuple(name for note in rollouts for name in note.data["calls"])
    voters = tuple(note.data["ending"] for note in rollouts if note.data["ending"])
    details = {
        "chosen": None if best is None else rollouts[best].data["ending"],
        "survivors": len(survivors),
        "fallback": best is None,
        "depth": max(note.data["depth"] for note in rollouts),
    }
    answer = winner(pool) if best is None else pool[best]
    yield Decision(budget, answer, (*made, *checks.values()), voters, details=details)
    yield Decision(budget, winner(pool), made, voters, "maj")


def _replay(rollouts: list[Note], pool: list[str | None]) -> list[Node]:
    """The tree's visits and rewards as they stood after these rollouts."""
    root = Node(State(""))
    nodes: list[Node] = []
    for number, note in enumerate(rollouts):
        parent = root if note.data["parent"] is None else nodes[note.data["parent"]]
        nodes.append(parent.add(root.state, number, note.data["action"]))
        nodes[-1].backpropagate(reward_of_newest(pool[: number + 1]))
    return nodes
