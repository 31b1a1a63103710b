"""Run every arm on the questions, a batch at a time, through one engine."""

import asyncio
import math
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any

from tallybench import guards
from tallybench.arms import Arm
from tallybench.calls.dispatcher import Dispatcher
from tallybench.engines.factory import EngineFactory
from tallybench.engines.pinning import features
from tallybench.errors import notify
from tallybench.files import scratch_folder
from tallybench.generation import sizing
from tallybench.generation.canary import canary_repeats
from tallybench.generation.engines import Kept, calling
from tallybench.generation.job import Job
from tallybench.generation.ledger import Ledger
from tallybench.generation.pin import arm_hashes
from tallybench.generation.progress import Progress
from tallybench.pipeline import steps
from tallybench.processes import cancelled_by_sigterm
from tallybench.scoring.run import StoredRun
from tallybench.settings import Settings, as_run
from tallybench.store.formats import read_record
from tallybench.store.run import Inputs, RunFolder
from tallybench.store.spool import Spool
from tallybench.store.tables import open_table
from tallybench.types import Question, Search, TallyError

_PILOT, _PILOT_FROM = 32, 100  # on a large slice, these first questions are checked early
_PRICING = 4  # questions that show what one costs, before a token limit is relied on
_OPEN_CALLS = 16_384  # about how many may wait at once, which bounds the memory

RunArm = Callable[[str, int, int, int], Awaitable[None]]


@dataclass
class Generation:
    ledger: Ledger
    dispatcher: Dispatcher
    progress: Progress
    done: int = 0  # questions
    _pools: dict[str, int] = field(default_factory=dict)  # what `samples: auto` has come to

    def __post_init__(self) -> None:
        self.job = job = self.ledger.job
        self._arms = {arm.name: arm for arm in job.arms}
        self._pools = {arm.name: arm.options.pool or 0 for arm in job.arms if arm.options.grows}
        self._looks = sizing.looks_at(len(job.questions)) * (job.settings.data.size == "auto")
        if self._looks and not any(arm.options.votes_on_pool for arm in job.arms):
            raise TallyError("`data.size: auto` stops on the verdicts, which need an `sc` arm.")

    @property
    def settled(self) -> dict[str, Any]:
        """All that the run has decided, which its settings left open."""
        looks = {"looks": self._looks} if self._looks else {}
        return {
            **self.ledger.engines.pin["forced"],
            "pools": self._pools,
            "questions": self.done,
        } | looks

    async def run(self, run_arm: RunArm, check_early: bool = True) -> None:
        """`run_arm` stands for `self.run_arm`, so that a flow can make each a task."""
        count = len(self.job.questions)
        pilot = _PILOT if check_early and (count >= _PILOT_FROM or self._looks) else count
        for goal in self._looks or sorted({pilot, count}):
            while (stop := self._affordable(goal)) > self.done:
                await self._run_batch(run_arm, self._arms.values(), self.done, stop)
                self.done = stop
                await self._grow_pools(run_arm)
            if self.done < goal:
                notify(f"Stopping after {self.done} questions, at data.token_limit.")
                break
            if goal == pilot < count:
                self._check_pilot()
            if self._looks and goal < count and sizing.headline_is_settled(self.draft(steps.grade)):
                notify(f"Stopping after {goal} questions, because every verdict is settled.")
                break
        sampled = not all(arm.options.greedy for arm in self.job.arms)
        if sampled and "logprobs" not in features(
            self.ledger.engines.pin["models"]["generator"], 1
        ):
            session = self.job.session(self.dispatcher, Question("canary", ""), 0, (0, 0))
            self.ledger.canary_repeats = await canary_repeats(session)

    def _affordable(self, goal: int) -> int:
        """How far to go towards `goal`. Near the limit the steps halve, since costs vary."""
        limit = self.job.settings.data.token_limit
        if not limit or self.done >= goal:
            return goal
        if not self.done:
            return min(goal, _PRICING)
        left = limit * self.done / max(1, self.ledger.output_tokens(self.done)) - self.done
        return min(goal, self.done + (math.ceil(left / 2) if left >= 1 else 0))

    async def _run_batch(self, run_arm: RunArm, arms: Iterable[Arm], start: int, stop: int) -> None:
        # Long chains start first, so that the samples they share take their priority.
        arms, repeats = sorted(arms, key=lambda arm: -arm.options.chain), self.job.settings.repeats
        calls = repeats * sum(arm.options.calls for arm in arms)
        self.progress.expect(calls * (stop - start))
        self.progress.later = 0 if self._looks else calls * (len(self.job.questions) - stop)
        async with asyncio.TaskGroup() as group:
            for arm in arms:
                for repeat in range(repeats):
                    group.create_task(_awaited(run_arm(arm.name, repeat, start, stop)))

    async def run_arm(self, name: str, repeat: int, start: int, stop: int) -> None:
        arm, numbers = self._arms[name], iter(range(start, stop))

        async def work() -> None:
            for number in numbers:
                question = self.job.questions[number]
                session = self.job.session(
                    self.dispatcher, question, repeat, (-arm.options.chain, number), name
                )
                trace = list(await arm.search(question, session, arm.options))
                session.check(trace, name)
                self.ledger.add(search := Search(question.id, name, repeat, trace))
                self.progress.expect(len(search.calls) - arm.options.calls)
                if session.consulted_parser:
                    self.ledger.consulted_parser.add(name)

        width = max(1, arm.options.calls // arm.options.chain)  # calls that one search opens
        workers = _OPEN_CALLS // (width * len(self._arms) * self.job.settings.repeats)
        async with asyncio.TaskGroup() as group:
            for _ in range(max(1, min(workers, stop - start))):
                group.create_task(work())

    async def _grow_pools(self, run_arm: RunArm) -> None:
        while self._pools:
            needed = sizing.samples_to_match(self.draft(steps.aggregate), [*self._pools])
            if not (short := [name for name, size in self._pools.items() if size < needed]):
                return
            for name in short:
                options = self._arms[name].options.model_copy(update={"samples": needed})
                self._arms[name], self._pools[name] = (
                    replace(self._arms[name], options=options),
                    needed,
                )
            await self._run_batch(run_arm, [self._arms[name] for name in short], 0, self.done)

    def draft(self, last: steps.Step) -> StoredRun:
        """The questions so far, scored as far as this step, without the guards."""
        draft = self.ledger.write_draft(self.settled)
        steps.collect(self.ledger.asked, self.ledger.frozen, draft)
        for step in steps.MEASURING[: steps.MEASURING.index(last) + 1]:
            step(draft.folder)
        return StoredRun.in_progress(draft)

    def _check_pilot(self) -> None:
        try:
            guards.enforce(guards.run_guards(self.draft(steps.aggregate)))
        except TallyError as error:
            raise TallyError(f"Stopped after the first {self.done} questions. {error}") from None


def warm_up(frozen: Inputs) -> None:
    """The slow imports, for while Prefect's server starts. A chat API needs no tokenizer."""
    if any("source" in model for model in read_record(frozen.pin)["models"].values()):
        import_module("transformers.models.auto.tokenization_auto")


@contextmanager
def open_ledger(settings: Settings, frozen: Inputs, progress: Progress) -> Iterator[Ledger]:
    pin = read_record(frozen.pin)
    job = Job.of(as_run(settings, pin["forced"]), frozen)
    if not arm_hashes(job.arms).items() <= pin["arms"].items():
        raise TallyError("An arm's file changed as the run was starting: run `dvc repro` again.")
    engines = EngineFactory(job.settings, pin, progress.add_tokens)
    with (
        scratch_folder(settings.state_folder) as scratch,
        tempfile.TemporaryFile(dir=scratch) as spooled,
    ):
        yield Ledger(settings, frozen, job, engines, Spool(spooled), scratch)


@asynccontextmanager
async def generating(
    settings: Settings, frozen: Inputs, results: RunFolder, kept: Kept | None = None
) -> AsyncIterator[Generation]:
    """Writes the ledger on success."""
    started, progress = time.monotonic(), Progress()
    with cancelled_by_sigterm(), open_ledger(settings, frozen, progress) as ledger:
        check = partial(ledger.job.check_fit, ledger.engines)
        async with calling(ledger.engines, progress, check, kept) as dispatcher:
            yield (generation := Generation(ledger, dispatcher, progress))
        ledger.publish(generation.settled, results)
    cached = max(0, open_table(results.calls).metadata.num_rows - dispatcher.new_calls)
    notify(
        f"Generated {dispatcher.new_calls:,} calls ({dispatcher.new_tokens:,} tokens) in "
        f"{time.monotonic() - started:.0f} s; {cached:,} came from the cache."
    )


async def _awaited(awaitable: Awaitable[None]) -> None:
    await awaitable
