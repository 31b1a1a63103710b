"""Run every arm on every question: a task for each arm and repeat, on one event loop."""

import asyncio
from pathlib import Path

from tallybench.errors import reported
from tallybench.pipeline.orchestration import Orchestrator
from tallybench.settings import load_settings

with reported():
    settings = load_settings()
    orchestrator = Orchestrator(settings)

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from tallybench.pipeline.generate import generating
from tallybench.store.run import Inputs, RunFolder


@flow(name="generate")
async def generate() -> None:
    frozen, results = Inputs(Path("data/frozen")), RunFolder(Path("results"))
    async with generating(settings, frozen, results) as generation:

        @task(
            task_run_name="{arm}, repeat {repeat}, questions {start}-{stop}", cache_policy=NO_CACHE
        )
        async def search(arm: str, repeat: int, start: int, stop: int) -> None:
            await generation.run_arm(arm, repeat, start, stop)

        await generation.run(search)


if __name__ == "__main__":
    with reported():
        orchestrator.wait()
        asyncio.run(generate())
