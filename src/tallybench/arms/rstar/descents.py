"""The authors' search: a rollout descends to a terminal node, expanding each node on its way."""

import asyncio
from dataclasses import replace
from itertools import repeat

from tallybench.arms.rstar.actions import Rollout
from tallybench.arms.rstar.discriminator import check, needs_checks
from tallybench.arms.rstar.options import Options
from tallybench.arms.rstar.tree import Action, Node, State, uct
from tallybench.types import Call, Event, Model, Note, Question, Trace, list_options

_CHILDREN: dict[Action, int] = {"A1": 3, "A2": 1, "A3": 3, "A4": 1, "A5": 1}


def _actions_at(node: Node) -> list[Action]:
    """One for each child. A chain of single steps goes on as one, or is finished."""
    legal = (a for a in _CHILDREN if node.allows(a) and (node.action != "A1" or a in ("A1", "A2")))
    return [action for action in legal for _ in range(_CHILDREN[action])]


async def search(question: Question, model: Model, options: Options) -> Trace:
    root = Node(State(question.text), options.actions)
    trace: list[Event] = []
    made: list[Rollout] = []  # by the number of their node
    pool: list[str | None] = []
    previous: list[Call] = []
    unchecked: list[Rollout] = []
    checks: list[asyncio.Task[list[Call]]] = []

    async def expand(node: Node, rollout: int) -> None:
        actions, waited = _actions_at(node), tuple(call.name for call in previous)
        listed, votes = list_options(question.options), (options.votes, options.final_votes)
        children = [
            Rollout(model, len(made) + n, listed, tuple(previous), *votes)
            for n in range(len(actions))
        ]
        states = await asyncio.gather(*map(Rollout.expand, children, actions, repeat(node.state)))
        for child, action, state in zip(children, actions, states, strict=True):
            pool.append(model.answer(child.ending) if child.ending else None)
            unchecked.extend([child] if pool[-1] is not None else [])
            child.share *= pool[-1] is not None
            second = child.calls[0].name  # what a sub-question's answers wait for
            trace.extend(
                c if c.after == (second,) else replace(c, after=waited) for c in child.made
            )
            kept = [call.name for call in child.calls]
            trace.append(
                child.note(
                    node.add(state, child.number, action), rollout, kept=kept, value=child.share
                )
            )
        made.extend(children)
        previous[:] = [max(child.made, key=_length) for child in children] or previous

    async with asyncio.TaskGroup() as background:
        for rollout in range(options.rollouts):
            node, rng = root, model.random("descent", rollout)
            while not node.state.terminal:
                if not node.children:
                    await expand(node, rollout)
                if not node.children:  # an ablation has left it no action
                    break
                unvisited = [child for child in node.children if not child.visits]
                visits = node.visits
                node = (
                    rng.choice(unvisited)
                    if unvisited
                    else max(
                        node.children,
                        key=lambda c: uct(c.reward, c.visits, visits, options.exploration),
                    )
                )
            node.backpropagate(made[node.number or 0].share)
            trace.append(Note(f"rollout/{rollout}", {"reached": node.number}))
            while unchecked and needs_checks(pool, options):  # no rollout waits for a check
                checking = check(question, model, options, unchecked.pop(0), previous[0])
                checks.append(background.create_task(checking))
    return [*trace, *(call for done in checks for call in done.result())]


def _length(call: Call) -> int:
    return call.completion.output_tokens or 0
