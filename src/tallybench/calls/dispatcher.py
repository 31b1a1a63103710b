"""Answer each distinct request once: from the cache, from a call in flight, or from an engine."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from tallybench.calls.cache import CallCache
from tallybench.files import hash_value
from tallybench.types import Completion, Engine, ModelRole, Preamble, Priority, Request


@dataclass(frozen=True)
class Backend:
    identity: str  # a hash of all that decides an output, the request aside
    start: Callable[[], Awaitable[Engine]]
    model: str = ""  # its name, for people who look into the cache


@cache
def _preamble_hash(preamble: Preamble) -> str:
    return hash_value(asdict(preamble))


def call_key(identity: str, request: Request) -> str:
    prompt, measured = request.prompt, (request.top_logprobs, request.watch, request.forced)
    return hash_value(
        [
            identity,
            [_preamble_hash(prompt.preamble), prompt.user, prompt.prefill, prompt.stop],
            [float(request.temperature), float(request.top_p), request.seed],
            [request.max_tokens, request.max_new_tokens],
            *(measured if any(measured) else ()),
        ]
    )


class Dispatcher:
    def __init__(self, backends: Mapping[ModelRole, Backend], cache: CallCache):
        self.backends = backends
        self.hits = 0
        self.waited = 0  # requests that had to wait for an engine, shared ones included
        self.new_calls = 0
        self.new_tokens = 0
        self._cache = cache
        self._engines: dict[ModelRole, asyncio.Future[Engine]] = {}
        self._in_flight: dict[str, asyncio.Task[Completion]] = {}

    async def complete(self, request: Request, priority: Priority) -> tuple[str, Completion]:
        key = call_key(self.backends[request.model].identity, request)
        if key not in self._in_flight:
            if stored := self._cache.get(key):
                self.hits += 1
                return key, stored
            self._in_flight[key] = asyncio.create_task(self._generate(key, request, priority))
        # Shielded: other arms may be waiting for the same call.
        completion = await asyncio.shield(self._in_flight[key])
        self.waited += 1
        return key, completion

    async def _generate(self, key: str, request: Request, priority: Priority) -> Completion:
        try:
            if request.model not in self._engines:
                start = self.backends[request.model].start
                self._engines[request.model] = asyncio.ensure_future(start())
            engine = await self._engines[request.model]
            completion = await engine.generate(request, priority)
            self.new_calls += 1
            self.new_tokens += completion.output_tokens or 0
            return await self._cache.put(key, completion, self.backends[request.model].model)
        finally:
            del self._in_flight[key]

    async def close(self) -> None:
        unfinished: list[asyncio.Future[Any]] = [*self._in_flight.values(), *self._engines.values()]
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        for started in self._engines.values():
            if not started.cancelled() and not started.exception():
                await started.result().close()
        self._cache.close()
