"""rStar's settings."""

from pydantic import NonNegativeFloat, PositiveInt

from tallybench.arms.base import ArmOptions
from tallybench.types import Feature


class Options(ArmOptions):
    rollouts: PositiveInt = 32
    exploration: NonNegativeFloat = 2.0

    @property
    def snapshots(self) -> list[int]:
        powers = (2**exponent for exponent in range(1, self.rollouts.bit_length()))
        return sorted({*powers, self.rollouts})

    @property
    def needs(self) -> set[Feature]:
        return {"continuation"}

    @property
    def discriminates(self) -> bool:
        return True

    @property
    def tasks(self) -> set[str]:
        return {"solve", "step", "subquestion", "reanswer", "rephrase"}

    @property
    def chain(self) -> int:
        return 2 * self.rollouts + 1

    @property
    def calls(self) -> int:
        return self.chain + self.rollouts
