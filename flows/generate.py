"""Run every arm on every question: a task for each arm and repeat, on one event loop."""

import asyncio
from pathlib import Path

from tallybench.pipeline.orchestration import Orchestrator, run_name
from tallybench.project.staleness import FROZEN, RESULTS, UNFINISHED, stage
from tallybench.report.stale_marks import mark_files

with stage("generate"):
    settings = FROZEN.read_settings()
    orchestrator = Orchestrator(settings)
    mark_files(RESULTS.folder, UNFINISHED)  # now, since a kill would leave no time for it

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from tallybench.generation.run import generating, warm_up
from tallybench.store.run import Inputs, RunFolder


@flow(name="generate", flow_run_name=f"generate {run_name(settings)}")
async def generate(frozen: Path, results: Path) -> Path:
    async with generating(settings, Inputs(frozen), RunFolder(results)) as generation:

        @task(
            task_run_name="{arm}, repeat {repeat}, questions {start}-{stop}", cache_policy=NO_CACHE
        )
        async def search(arm: str, repeat: int, start: int, stop: int) -> None:
            await generation.run_arm(arm, repeat, start, stop)

        await generation.run(search)
    return results


if __name__ == "__main__":
    with stage("generate"):
        warm_up(FROZEN)
        orchestrator.wait()
        asyncio.run(generate(FROZEN.folder, RESULTS.folder))
