"""The search: each rollout adds one node and one trajectory."""

import asyncio
from dataclasses import replace
from itertools import islice

from tallybench.arms.rstar.actions import Rollout
from tallybench.arms.rstar.discriminator import check
from tallybench.arms.rstar.options import Options
from tallybench.arms.rstar.tree import Action, Node, State, reward_of_newest, root_actions, select
from tallybench.types import Call, Event, Model, Note, Question, Trace


async def search(question: Question, model: Model, options: Options) -> Trace:
    root = Node(State(question.text))
    pool: list[str | None] = []
    trace: list[Event] = []
    checks: dict[int, asyncio.Task[Call]] = {}

    async def roll_out(number: int, action: Action, start: State) -> tuple[Rollout, State]:
        rollout = Rollout(model, number)
        state = await rollout.expand(action, start)
        if not state.terminal:
            await rollout.finish(state, "simulate")
        if rollout.ending and model.answer(rollout.ending) is not None:
            checking = check(question, model, number, rollout.pieces, rollout.ending)
            checks[number] = background.create_task(checking)  # no rollout waits for a check
        return rollout, state

    async with asyncio.TaskGroup() as background:
        # No reward can change the root's own expansions, so they start at once and fill the batch.
        # The trace still has them in sequence, as the method does.
        ahead = [
            background.create_task(roll_out(number, action, root.state))
            for number, action in enumerate(islice(root_actions(), options.rollouts))
        ]
        previous: tuple[str, ...] = ()
        for number in range(options.rollouts):
            if root.closed:
                break
            parent, action = select(root, options.exploration)
            rolling = ahead[number] if parent is root else roll_out(number, action, parent.state)
            rollout, state = await rolling
            node = parent.add(state, number, action)
            pool.append(model.answer(rollout.ending) if rollout.ending else None)
            node.backpropagate(reward_of_newest(pool))
            first, *rest = rollout.calls
            trace += [replace(first, after=previous), *rest, _note(node, parent, rollout)]
            previous = (rollout.calls[-1].name,)
    return [*trace, *(checks[number].result() for number in sorted(checks))]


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
