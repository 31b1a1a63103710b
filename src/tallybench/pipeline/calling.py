"""Connect pinned models, their engines and the call cache."""

import gc
from collections.abc import Awaitable, Callable
from functools import partial

from tallybench.calls.cache import CallCache
from tallybench.calls.dispatcher import Backend, Dispatcher
from tallybench.engines.factory import EngineFactory
from tallybench.types import Engine, ModelRole


def backends_of(
    engines: EngineFactory, start: Callable[[ModelRole], Awaitable[Engine]]
) -> dict[ModelRole, Backend]:
    names = {role: engines.settings.models[role].name for role in engines.roles}
    return {r: Backend(engines.identity(r), partial(start, r), name) for r, name in names.items()}


def open_dispatcher(
    engines: EngineFactory, before_start: Callable[[], None] = lambda: None
) -> Dispatcher:
    async def start(role: ModelRole) -> Engine:
        before_start()
        engine = await engines.start(role)
        gc.freeze()  # or every full collection walks the libraries' million objects again
        return engine

    return Dispatcher(backends_of(engines, start), CallCache(engines.settings.cache_path))
