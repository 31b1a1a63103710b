"""DVC killed while rewriting one of its lock files leaves it empty, and then refuses to start.

No stage runs before that refusal, so `tallybench-dvc.pth` calls `repair` as `dvc` starts.
"""

import fcntl
from contextlib import suppress
from pathlib import Path

# Each file, and the one that a live DVC holds while it writes that file.
_GUARDS = {".dvc/tmp/rwlock": ".dvc/tmp/rwlock.lock", "dvc.lock": ".dvc/tmp/lock"}


def repair() -> None:
    with suppress(OSError):
        here = Path.cwd()
        root = next((p for p in (here, *here.parents) if (p / ".dvc").is_dir()), None)
        if root is None or not (root / "flows" / "generate.py").is_file():
            return  # not a tallybench workspace
        for file, guard in _GUARDS.items():
            _remove_if_empty(root / file, root / guard)


def _remove_if_empty(file: Path, guard: Path) -> None:
    with suppress(OSError):
        if file.stat().st_size:
            return
        with guard.open("a") as held:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not file.stat().st_size:
                file.unlink()
