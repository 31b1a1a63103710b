"""Run every arm on every question through one engine, and write the ledger."""

import asyncio
import gc
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from tallybench.arms import load_arms, user_arm_files
from tallybench.engines.factory import EngineFactory
from tallybench.engines.pinning import features
from tallybench.files import hash_file
from tallybench.parsers import Parser
from tallybench.pipeline.calling import open_dispatcher
from tallybench.pipeline.canary import canary_repeats
from tallybench.pipeline.job import Job
from tallybench.pipeline.progress import Progress
from tallybench.processes import cancelled_by_sigterm
from tallybench.prompts import PromptPack
from tallybench.settings import Settings, validate
from tallybench.store.formats import read_record, write_record
from tallybench.store.run import Inputs, RunFolder
from tallybench.store.searches import write_searches
from tallybench.store.spool import Spool
from tallybench.types import Question, Search, TallyError

_PILOT, _PILOT_FROM = 32, 100  # on a large slice, these first questions are checked early
_OPEN_CALLS = 16_384  # about how many may wait at once, which bounds the memory
SETTINGS_USED = {"seed", "repeats", "model", "discriminator", "engine", "decoding", "arms"}

RunArm = Callable[[str, int, int, int], Awaitable[None]]


class Generation:
    def __init__(self, settings: Settings, frozen: Inputs, spool: Spool):
        self._settings = settings
        self._frozen = frozen
        self._spool = spool
        prompts = validate(PromptPack, read_record(frozen.prompts), settings.prompts)
        parser = Parser.load(frozen.parser, settings.parser)
        self._job = Job(settings, frozen.read_questions(), prompts, parser, load_arms(settings))
        self._questions = self._job.questions
        self._arms = {arm.name: arm for arm in self._job.arms}
        self._consulted: set[str] = set()
        self._canary: bool | None = None

        calls = sum(arm.options.calls for arm in self._arms.values())
        self.progress = Progress(calls * settings.repeats * len(self._questions))
        self._engines = EngineFactory(settings, read_record(frozen.pin), self.progress.add_tokens)
        self.dispatcher = open_dispatcher(
            self._engines, partial(self._job.check_fit, self._engines)
        )

    async def run(self, run_arm: RunArm, check_early: bool = True) -> None:
        """`run_arm` stands for `self.run_arm`, so that a flow can make each a task."""
        count = len(self._questions)
        pilot = _PILOT if check_early and count >= _PILOT_FROM else 0
        # Long chains start first, so that the samples they share take their priority.
        arms = sorted(self._arms.values(), key=lambda arm: -arm.options.chain)
        for start, stop in ((0, pilot), (pilot, count)) if pilot else ((0, count),):
            if start:
                self._check_pilot(start)
            async with asyncio.TaskGroup() as group:
                for arm in arms:
                    for repeat in range(self._settings.repeats):
                        group.create_task(_awaited(run_arm(arm.name, repeat, start, stop)))
        sampled = any(arm.options.pool or arm.method == "sc" for arm in arms)
        if sampled and "logprobs" not in features(self._engines.pin["models"]["generator"]):
            self._canary = await canary_repeats(
                self._job.session(self.dispatcher, Question("canary", ""), 0, (0, 0))
            )

    async def run_arm(self, name: str, repeat: int, start: int, stop: int) -> None:
        arm, numbers = self._arms[name], iter(range(start, stop))

        async def work() -> None:
            for number in numbers:
                question = self._questions[number]
                session = self._job.session(
                    self.dispatcher, question, repeat, (-arm.options.chain, number)
                )
                trace = list(await arm.search(question, session, arm.options))
                session.check(trace, name)
                search = Search(question.id, name, repeat, trace)
                self._spool.add(search)
                self.progress.expected_calls += len(search.calls) - arm.options.calls
                if session.consulted_parser:
                    self._consulted.add(name)

        width = max(1, arm.options.calls // arm.options.chain)  # calls that one search opens
        workers = _OPEN_CALLS // (width * len(self._arms) * self._settings.repeats)
        async with asyncio.TaskGroup() as group:
            for _ in range(max(1, min(workers, stop - start))):
                group.create_task(work())

    def _searches(self, count: int | None = None) -> Iterator[list[Search]]:
        return self._spool.by_question((q.id for q in self._questions[:count]), list(self._arms))

    def _check_pilot(self, count: int) -> None:
        from tallybench.evaluation.outcomes import parse_all
        from tallybench.guards import enforce, observe, run_guards

        answers = parse_all(self._searches(count), self._job.parser)
        questions = [question.id for question in self._questions[:count]]
        pools = {name: arm.options.pool for name, arm in self._arms.items()}
        try:
            seen = observe(self._searches(count), answers, pools)
            enforce(run_guards(seen, questions, pools, self._settings))
        except TallyError as error:
            raise TallyError(f"Stopped after the first {count} questions. {error}") from None

    def write(self, results: RunFolder) -> None:
        write_searches(results, self._searches())
        frozen = self._frozen
        sources = user_arm_files(self._settings.arms)
        record: dict[str, Any] = {
            "settings": self._settings.model_dump(mode="json", include=SETTINGS_USED),
            "inputs": {
                p.name: hash_file(p) for p in (frozen.questions, frozen.prompts, frozen.parser)
            },
            "pin": self._engines.pin,
            "engine": self._engines.description,
            "arm_sources": {
                name: file.read_text(encoding="utf-8") for name, file in sources.items()
            },
            "consulted_parser": sorted(self._consulted),
            "canary_repeats": self._canary,
        }
        write_record(results.generation, record)


@asynccontextmanager
async def generating(
    settings: Settings, frozen: Inputs, results: RunFolder
) -> AsyncIterator[Generation]:
    """Shows progress, stops the engines whatever happens, and writes the ledger on success."""
    started = time.monotonic()
    settings.state_folder.mkdir(parents=True, exist_ok=True)
    with cancelled_by_sigterm(), tempfile.TemporaryFile(dir=settings.state_folder) as scratch:
        generation = Generation(settings, frozen, Spool(scratch))
        dispatcher = generation.dispatcher
        try:
            async with generation.progress.shown(dispatcher):
                yield generation
        finally:
            await dispatcher.close()
            gc.unfreeze()
        generation.write(results)
    print(
        f"Generated {dispatcher.new_calls:,} calls ({dispatcher.new_tokens:,} tokens) in "
        f"{time.monotonic() - started:.0f} s; {dispatcher.hits:,} came from the cache."
    )


async def _awaited(awaitable: Awaitable[None]) -> None:
    await awaitable
