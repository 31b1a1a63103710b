"""Which questions a run asks."""

import re
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PositiveInt,
)

from tallybench import shipped
from tallybench.validation import Section, suggest

DATA_NAMES = (
    *("starter", "file", "gsm8k", "gsm8k-platinum"),
    *("math500", "aime24", "aime25", "aqua", "strategyqa"),
)


def _check_data_name(name: str) -> str:
    if name not in DATA_NAMES and not re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", name):
        raise ValueError(
            f"there is no data set '{name}'; {suggest(name, list(DATA_NAMES))} (one on the hub is "
            "named as owner/name, and a file of your own goes in data.path)"
        )
    return name


def check_kind_name(name: str) -> str:
    if name not in shipped.PARSERS and not name.endswith(".py"):
        hint = suggest(name, [*shipped.PARSERS, "FILE.py"])
        raise ValueError(f"there is no kind of answer '{name}'; {hint}")
    return name


class Columns(Section):
    question: str | None = None
    answer: str | None = None
    id: str | None = None
    options: str | None = None


class Data(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Annotated[str, AfterValidator(_check_data_name)] = "starter"
    path: str | None = None
    split: str = Field(default="test", pattern=r"^[\w.-]+$")
    config: str | None = Field(default=None, pattern=r"^[\w.-]+$")
    revision: str | None = None
    train: str | None = None
    answers: Annotated[str, AfterValidator(check_kind_name)] | None = None
    size: PositiveInt | Literal["auto"] | None = 16
    token_limit: PositiveInt | None = None
    seed: int = 0
    columns: Columns | None = None
    decimal: Literal[".", ","] | None = None
