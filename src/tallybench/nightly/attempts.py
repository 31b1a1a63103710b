"""Fresh runs outside DVC, in a folder that one nightly command has to itself."""

import asyncio
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from tallybench.generation.pin import write_pin
from tallybench.generation.run import generating
from tallybench.pipeline import steps
from tallybench.project.freeze import freeze_all
from tallybench.scoring.run import StoredRun
from tallybench.settings import Settings, as_run
from tallybench.store.formats import read_record, write_record
from tallybench.store.run import Inputs, RunFolder
from tallybench.types import TallyError

Attempt = Callable[[Path], Path]


def attempt(folder: Path) -> Path:
    """One scored run from the inputs in `folder`, with a cache that starts empty.

    Failed guards are recorded, not enforced.
    """
    frozen, results = Inputs(folder / "frozen"), RunFolder(folder / "run")
    settings = frozen.read_settings()
    apart = settings.model_copy(update={"state": str(folder)})

    async def generate() -> None:
        async with generating(apart, frozen, results) as generation:
            await generation.run(generation.run_arm, check_early=False)

    with redirect_stdout(sys.stderr):
        asyncio.run(generate())
    apart.cache_path.unlink()
    return steps.score(steps.collect(settings, frozen, results), enforce_guards=False)


@dataclass
class Attempts:
    settings: Settings
    folder: Path
    make: Attempt
    runs: list[StoredRun] = field(default_factory=list)

    @property
    def frozen(self) -> Inputs:
        return Inputs(self.folder / "frozen")

    def prepare(self, starter: Path) -> None:
        if self.settings.data.size == "auto":
            raise TallyError(
                "A nightly run must use the same questions as its baselines, so set data.size to "
                "a number."
            )
        self.settings = freeze_all(self.settings, starter, self.frozen)
        write_pin(self.settings, self.frozen)
        self.settings = as_run(self.settings, read_record(self.frozen.pin)["forced"])

    def keep_pools_of(self, baseline: StoredRun) -> None:
        """A pool whose size is `auto` takes the baseline's, or the two could not be compared."""
        pools = {
            name: arm.options.pool
            for name, arm in baseline.arms.items()
            if arm.options.votes_on_pool
        }
        self.settings = as_run(self.settings, {"pools": pools})

    def fresh(self, arms: set[str] | None = None) -> StoredRun:
        chosen = {name: o for name, o in self.settings.arms.items() if arms is None or name in arms}
        changed = {"seed": secrets.randbelow(2**31), "repeats": 1, "arms": chosen}
        folder = self.folder / f"attempt-{len(self.runs) + 1}"
        frozen = Inputs(shutil.copytree(self.frozen.folder, folder / "frozen"))
        write_record(
            frozen.settings, self.settings.model_copy(update=changed).model_dump(mode="json")
        )
        self.runs.append(StoredRun.in_progress(RunFolder(self.make(folder))))
        return self.runs[-1]


@contextmanager
def own_folder(state: Path, name: str) -> Iterator[Path]:
    """The folder holds the last night's files until the next one starts."""
    folder = state / "nightly" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.with_name("lock")).acquire(timeout=0)
    except Timeout:
        raise TallyError("Another nightly command is running in this workspace.") from None
    with lock:
        shutil.rmtree(folder, ignore_errors=True)
        yield folder


@contextmanager
def exclusively(settings: Settings, name: str, make: Attempt) -> Iterator[Attempts]:
    with own_folder(settings.state_folder, name) as folder:
        yield Attempts(settings, folder, make)
