"""Data sets, and the seeded slices taken from them."""

from pathlib import Path

from tallybench.datasets import gsm8k
from tallybench.datasets.problems import Problem, read_problems
from tallybench.files import hash_value
from tallybench.settings import Data, user_path
from tallybench.types import TallyError

__all__ = ["Problem", "load_slice"]


def load_slice(data: Data, starter: Path) -> list[Problem]:
    """In an order that depends only on the seed, so that a larger size extends a smaller one."""
    if data.name == "gsm8k":
        problems = gsm8k.load(data.split, user_path(data.path) if data.path else None)
    elif data.name == "starter":
        problems = read_problems(starter, "starter")
    elif data.path:
        problems = read_problems(user_path(data.path), "row", data.columns)
    else:
        raise TallyError("data.name is 'file', so data.path must name the file.")
    if data.size and data.size > len(problems):
        raise TallyError(
            f"data.size is {data.size}, but the data set has {len(problems)} questions: "
            "lower it, or set it to null for all of them."
        )
    return sorted(problems, key=lambda problem: hash_value([data.seed, problem.id]))[: data.size]
