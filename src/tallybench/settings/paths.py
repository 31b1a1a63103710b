"""Where the paths in the settings point."""

import os
from pathlib import Path

from tallybench import shipped


def in_workspace(name: str) -> Path:
    """An untracked path: queued experiments run in a copy, and DVC_ROOT names the original."""
    return (Path(os.environ.get("DVC_ROOT", ".")) / Path(name).expanduser()).resolve()


def user_path(name: str) -> Path:
    """A path from the settings: here if it exists here, else in the original workspace."""
    path = Path(name).expanduser()
    return path if path.exists() else in_workspace(name)


def own_or_shipped(name: str) -> Path:
    """A parser or a prompt pack. Outside a workspace, those that come with tallybench are found."""
    path, ours = user_path(name), shipped.ROOT / name
    return ours if not path.exists() and name.startswith("data/") and ours.is_file() else path
