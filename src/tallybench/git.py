"""What git knows about the workspace."""

import subprocess
from pathlib import Path


def git(*arguments: str, folder: Path = Path(), given: bytes = b"") -> str | None:
    """The command's output, or None if it failed, as it does outside a repository."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, input=given, capture_output=True)
    except FileNotFoundError:
        return None
    return None if done.returncode else done.stdout.decode(errors="replace").strip()


def introducing_commit(content: bytes) -> str | None:
    """The oldest commit, on any branch or tag, that added a file with exactly these bytes."""
    blob = git("hash-object", "--stdin", given=content)
    everywhere = ("--branches", "--tags", "--remotes", "HEAD")
    found = blob and git("log", *everywhere, "--reverse", "--format=%H", f"--find-object={blob}")
    return found.split()[0] if found else None


def describe_checkout(parser: bytes) -> dict[str, str | bool | None]:
    changes = git("status", "--porcelain", "--untracked-files=no", "--", ".", ":!dvc.lock")
    return {
        "commit": git("rev-parse", "HEAD"),
        "uncommitted_changes": None if changes is None else bool(changes),
        "parser_commit": introducing_commit(parser),
    }
