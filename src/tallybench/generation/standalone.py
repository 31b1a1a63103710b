"""A whole run in this process, with no workspace, git, DVC or Prefect."""

import asyncio
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tallybench import shipped
from tallybench.errors import first_cause
from tallybench.files import scratch_folder
from tallybench.generation.engines import keeping_engines
from tallybench.generation.pin import write_pin
from tallybench.generation.run import generating
from tallybench.pipeline import steps
from tallybench.project.freeze import freeze_all
from tallybench.project.staleness import STARTER
from tallybench.report.page import write_page
from tallybench.settings import Settings
from tallybench.store.formats import read_record, write_record
from tallybench.store.run import Inputs, RunFolder
from tallybench.types import TallyError


def freeze(settings: Settings, starter: Path, frozen: Inputs) -> Settings:
    """All the stages before `generate`."""
    settings = freeze_all(settings, starter, frozen)
    write_record(frozen.settings, settings.model_dump(mode="json"))
    write_pin(settings, frozen)
    return settings


async def generate_each(runs: Sequence[tuple[Inputs, RunFolder]]) -> None:
    """One after another. They must have the same models and engine settings."""
    try:
        async with keeping_engines() as kept:
            for frozen, results in runs:
                async with generating(frozen.read_settings(), frozen, results, kept) as generation:
                    await generation.run(generation.run_arm)
    except ExceptionGroup as group:
        raise first_cause(group) from None


def run_alone(settings: Settings, out: Path | None) -> RunFolder:
    """With no `out`, the run is kept in the state folder under its own id."""
    if out and out.exists():
        raise TallyError(f"{out} exists already: remove it, or choose another place.")
    with scratch_folder(settings.state_folder) as scratch:
        frozen, results = Inputs(scratch / "frozen"), RunFolder(scratch / "run")
        _freeze_and_generate(settings, frozen, results)
        write_record(results.generation, read_record(results.generation) | {"standalone": True})
        steps.score(steps.collect(frozen.read_settings(), frozen, results), enforce_guards=True)
        write_page(results)
        out = out or settings.state_folder / "runs" / results.read_manifest()["id"]
        out.parent.mkdir(parents=True, exist_ok=True)
        if not out.exists():  # if it does, it has the same id and so the same files
            shutil.move(results.folder, out)
    return RunFolder(out)


def _freeze_and_generate(settings: Settings, frozen: Inputs, results: RunFolder) -> None:
    """On a thread of its own, because a notebook's thread is running an event loop already."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(freeze, settings, shipped.ROOT / STARTER, frozen).result()
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        loop = thread.submit(runner.get_loop).result()
        try:
            thread.submit(runner.run, generate_each([(frozen, results)])).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(_cancel_all)
            raise
        finally:
            thread.submit(runner.close)


def _cancel_all() -> None:
    for task in asyncio.all_tasks():
        task.cancel()
