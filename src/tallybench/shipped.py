"""The files that come with tallybench: in the wheel, or at the root of a checkout."""

import tomllib
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent
ROOT = PACKAGE / "workspace" if (PACKAGE / "workspace").is_dir() else PACKAGE.parents[1]


def pyproject() -> dict[str, Any]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def parser_files() -> dict[str, Path]:
    names = ("default", "strict", "last-number")
    return {name: ROOT / "data" / "parsers" / f"{name}.py" for name in names}
