"""A bounded number of requests at a time, the most urgent first."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import count

from tallybench.engines.server.endpoint import Endpoint
from tallybench.engines.server.profile import Fingerprint, Profile, fingerprint
from tallybench.types import Completion, Priority, Request, TallyError

Complete = Callable[[Request], Awaitable[Completion]]


class ServerEngine:
    def __init__(
        self, complete: Complete, concurrency: int, on_close: Callable[[], Awaitable[object]]
    ):
        self._complete = complete
        self._on_close = on_close
        self._queue: asyncio.PriorityQueue[
            tuple[Priority, int, Request, asyncio.Future[Completion]]
        ] = asyncio.PriorityQueue()
        self._arrivals = count()
        self._workers = [asyncio.create_task(self._work()) for _ in range(concurrency)]

    async def generate(self, request: Request, priority: Priority) -> Completion:
        waiter = asyncio.get_running_loop().create_future()
        self._queue.put_nowait((priority, next(self._arrivals), request, waiter))
        completion: Completion = await waiter
        return completion

    async def _work(self) -> None:
        while True:
            _, _, request, waiter = await self._queue.get()
            if waiter.done():
                continue
            try:
                completion = await self._complete(request)
            except Exception as error:
                if not waiter.done():
                    waiter.set_exception(error)
            else:
                if not waiter.done():
                    waiter.set_result(completion)

    async def close(self) -> None:
        for worker in self._workers:
            worker.cancel()
        await asyncio.gather(*self._workers, return_exceptions=True)
        await self._on_close()


class SameModel:
    """Lets a reply through only if the server is still the one that was pinned."""

    def __init__(self, complete: Complete, endpoint: Endpoint, profile: Profile, pin: Fingerprint):
        self._complete = complete
        self._endpoint, self._profile, self._pin = endpoint, profile, pin
        self._checked_at = -1
        # A check needs the server quiet, since batching changes its rounding.
        self._state = asyncio.Condition()
        self._in_flight = 0

    async def __call__(self, request: Request) -> Completion:
        await self._check()
        self._in_flight += 1
        try:
            completion = await self._complete(request)
        finally:
            self._in_flight -= 1
            if not self._in_flight and not self._is_checked():
                async with self._state:
                    self._state.notify_all()
        await self._check()
        return replace(completion, hardware=self._endpoint.url, software=self._pin.software)

    def _is_checked(self) -> bool:
        return self._checked_at == self._endpoint.interruptions

    async def _check(self) -> None:
        if self._is_checked():
            return
        async with self._state:
            await self._state.wait_for(lambda: self._is_checked() or not self._in_flight)
            if self._is_checked():
                return
            if not self._pin.matches(await fingerprint(self._endpoint, self._profile)):
                raise TallyError(
                    f"{self._endpoint.url} no longer answers as the model that was pinned. "
                    "Run `dvc repro` again to use what it serves now."
                )
            self._checked_at = self._endpoint.interruptions
            self._state.notify_all()
