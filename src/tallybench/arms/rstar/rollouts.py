"""The search: each rollout adds one node and one trajectory."""

import asyncio

from tallybench.arms.rstar.actions import Rollout
from tallybench.arms.rstar.discriminator import check
from tallybench.arms.rstar.options import Options
from tallybench.arms.rstar.tree import Node, State, reward_of_newest, select
from tallybench.types import Call, Event, Model, Note, Question, Trace


async def search(question: Question, model: Model, options: Options) -> Trace:
    root = Node(State(question.text))
    pool: list[str | None] = []
    trace: list[Event] = []
    checks: list[asyncio.Task[Call]] = []
    previous = None
    async with asyncio.TaskGroup() as background:  # no rollout waits for a check
        for number in range(options.rollouts):
            if root.closed:
                break
            parent, action = select(root, options.exploration)
            rollout = Rollout(model, number, previous)
            node = parent.add(await rollout.expand(action, parent.state), number, action)
            if not node.state.terminal:
                await rollout.finish(node.state, "simulate")
            pool.append(model.answer(rollout.ending) if rollout.ending else None)
            node.backpropagate(reward_of_newest(pool))
            if rollout.ending and pool[-1] is not None:
                checking = check(question, model, number, rollout.pieces, rollout.ending)
                checks.append(background.create_task(checking))
            trace += [*rollout.calls, _note(node, parent, rollout)]
            previous = rollout.previous
    return [*trace, *(task.result() for task in checks)]


def _note(node: Node, parent: Node, rollout: Rollout) -> Note:
    return Note(
        f"node/{node.number}",
        {
            "parent": parent.number,
            "action": node.action,
            "depth": node.depth,
            "terminal": node.state.terminal,
            "calls": [call.name for call in rollout.calls],
            "ending": rollout.ending.name if rollout.ending else None,
        },
    )
