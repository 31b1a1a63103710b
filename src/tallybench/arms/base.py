"""What every method provides: an Options model, `search` and `decide`."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tallybench.settings import Section
from tallybench.types import Answers, Call, Decision, Feature, Model, Note, Question, Trace


class ArmOptions(Section):
    """A method's settings, and what they imply for the run."""

    @property
    def needs(self) -> set[Feature]:
        """Checked against the engine before anything is spent."""
        return set()

    @property
    def discriminates(self) -> bool:
        """Whether it calls the second model, where one is configured."""
        return False

    @property
    def tasks(self) -> set[str]:
        """Checked against the prompt pack before anything is spent."""
        return {"solve"}

    @property
    def chain(self) -> int:
        """About how many calls wait for each other. Long chains are served first."""
        return 1

    @property
    def calls(self) -> int:
        """About how many calls a question takes, for the estimate of the time left."""
        return self.pool or self.chain

    @property
    def pool(self) -> int | None:
        """How many independent samples each trace must hold, if that is fixed."""
        return None


@dataclass(frozen=True)
class Arm:
    name: str
    method: str
    options: ArmOptions
    search: Callable[[Question, Model, Any], Awaitable[Trace]]
    decide: Callable[[Trace, Answers, Any], Iterable[Decision]]


def calls_of(trace: Trace, role: str) -> list[Call]:
    return [e for e in trace if isinstance(e, Call) and e.name.rpartition("/")[0] == role]


def notes_of(trace: Trace, role: str) -> list[Note]:
    return [e for e in trace if isinstance(e, Note) and e.name.rpartition("/")[0] == role]
