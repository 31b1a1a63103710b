"""A stored run's results under one parser."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tallybench.arms import Arm, load_arm, user_arm_files
from tallybench.evaluation.outcomes import decide_all, parse_all
from tallybench.evaluation.rows import gather_points, row_of
from tallybench.evaluation.verdicts import gather_baseline, judge
from tallybench.parsers import Parser
from tallybench.settings import Settings, validate
from tallybench.store.formats import read_record
from tallybench.store.run import RunFolder
from tallybench.store.scores import Outcome, ParsedRun
from tallybench.store.searches import read_searches
from tallybench.types import Search


@dataclass(frozen=True)
class Reading:
    parser: dict[str, str]  # path and hash
    answers: ParsedRun
    rows: list[dict[str, Any]]
    verdicts: list[dict[str, Any]]


@dataclass
class StoredRun:
    folder: RunFolder
    settings: Settings
    run_user_arms: bool  # their files are code, which only the reader can choose to trust

    @classmethod
    def open(cls, folder: RunFolder, run_user_arms: bool) -> "StoredRun":
        """A scored run, once its files are shown to be unaltered."""
        settings = validate(Settings, folder.verify()["settings"], folder.manifest.name)
        return cls(folder, settings, run_user_arms)

    @cached_property
    def arms(self) -> list[Arm]:
        own = user_arm_files(self.settings.arms)
        return [
            load_arm(name, entry, self.folder.inputs.arm_source(name) if name in own else None)
            for name, entry in self.settings.arms.items()
            if self.run_user_arms or name not in own
        ]

    @cached_property
    def generation(self) -> dict[str, Any]:
        return read_record(self.folder.generation)

    def searches(self) -> Iterator[list[Search]]:
        return read_searches(self.folder)

    def decide(self, answers: ParsedRun) -> list[Outcome]:
        return list(decide_all(self.searches(), answers, self.arms, self.settings.prices))

    def evaluate(
        self, parser: dict[str, str], answers: ParsedRun, outcomes: Sequence[Outcome]
    ) -> Reading:
        gold = self.folder.inputs.read_gold()
        points = gather_points(outcomes, gold, self.settings.repeats)
        pools = [
            arm
            for arm in self.arms
            if arm.method == "sc" and arm.options.pool and arm.options.runs_on == "generator"
        ]
        verdicts = []
        if largest := max(pools, key=lambda arm: arm.options.pool or 0, default=None):
            verdicts = judge(points, gather_baseline(self.searches(), answers, largest.name, gold))
        stamp = {"parser": parser["hash"]}
        rows = [row_of(point) | stamp for point in points]
        return Reading(parser, answers, rows, [verdict | stamp for verdict in verdicts])

    def reread(self, parser: Parser) -> Reading:
        answers = parse_all(self.searches(), parser)
        return self.evaluate(parser.reference, answers, self.decide(answers))
