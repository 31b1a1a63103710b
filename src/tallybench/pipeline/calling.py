"""Connect pinned models, their engines and the call cache."""

import gc
from functools import partial

from tallybench.calls.cache import CallCache
from tallybench.calls.dispatcher import Backend, Dispatcher
from tallybench.engines.factory import EngineFactory
from tallybench.settings import Settings
from tallybench.types import Engine, ModelRole


def open_cache(settings: Settings) -> CallCache:
    return CallCache(settings.state_folder / "calls.sqlite")


def open_dispatcher(engines: EngineFactory) -> Dispatcher:
    async def start(role: ModelRole) -> Engine:
        engine = await engines.start(role)
        gc.freeze()  # or every full collection walks the libraries' million objects again
        return engine

    backends = {r: Backend(engines.identity(r), partial(start, r)) for r in engines.roles}
    return Dispatcher(backends, open_cache(engines.settings))
