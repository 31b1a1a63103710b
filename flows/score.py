"""Turn stored calls into numbers. Gold enters at the last task."""

from pathlib import Path

from tallybench.errors import reported
from tallybench.pipeline.orchestration import Orchestrator
from tallybench.settings import load_settings

with reported():
    settings = load_settings()
    orchestrator = Orchestrator(settings)

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from tallybench.pipeline import score as steps
from tallybench.store.run import Inputs, RunFolder


@flow(name="score")
def score() -> None:
    run = steps.collect(settings, Inputs(Path("data/frozen")), RunFolder(Path("results")))
    for step in (steps.parse, steps.guard, steps.aggregate, steps.evaluate):
        task(step, cache_policy=NO_CACHE)(quote(run))  # type: ignore[call-overload]


if __name__ == "__main__":
    with reported():
        steps.warm_up()
        orchestrator.wait()
        score()
