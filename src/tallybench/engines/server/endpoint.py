"""HTTP with time-outs, and retries that honour Retry-After."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import aiohttp
import msgspec

from tallybench.settings import EngineSettings
from tallybench.types import TallyError

T = TypeVar("T")
_LONGEST_WAIT = 600  # seconds; a server that asks for more is better tried again later


class Transient(Exception):
    def __init__(self, reason: str, retry_after: float = 0):
        super().__init__(reason)
        self.retry_after = retry_after


class Refused(TallyError):
    """The server understood the request and will not serve it."""


def _retry_after(header: str) -> float:
    with suppress(ValueError):
        return float(header)
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0


def _back_off(failures: int) -> float:
    return min(30, 1 << (failures - 1)) * random.uniform(0.5, 1)


class Endpoint:
    def __init__(
        self,
        url: str,
        key: str | None,
        settings: EngineSettings,
        check_alive: Callable[[], None] = lambda: None,
    ):
        self.url = url
        self.interruptions = 0  # lost connections: after one, another model may be answering
        self._key = key
        self._settings = settings
        self._check_alive = check_alive
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=settings.timeout, sock_connect=10),
        )

    async def call(self, path: str, body: Any, read: Callable[[bytes], T]) -> tuple[T, float]:
        """The reply, and the seconds that the successful attempt took. No body means GET."""
        failures = 0
        while True:
            try:
                return await self._attempt(self.url + path, body, read)
            except Transient as error:
                failures += 1
                if failures > self._settings.retries:
                    raise TallyError(
                        f"{self.url}{path} failed {failures} times; last: {error}. "
                        "Finished calls are kept: run again when the server is well."
                    ) from None
                await asyncio.sleep(max(_back_off(failures), error.retry_after))

    async def _attempt(self, url: str, body: Any, read: Callable[[bytes], T]) -> tuple[T, float]:
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        started = time.perf_counter()
        try:
            # No redirects: the prompts and the key go only where the user sent them.
            async with self._session.request(
                method, url, data=data, allow_redirects=False
            ) as reply:
                content = await reply.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            self.interruptions += 1
            self._check_alive()
            silence = f"no answer in {self._settings.timeout:g} s (engine.timeout)"
            raise Transient(self._scrubbed(str(error)) or silence) from None
        seconds = time.perf_counter() - started
        if reply.status != 200:
            self._check_alive()
            raise self._failure(url, reply, content)
        try:
            return read(content), seconds
        except msgspec.DecodeError as error:
            raise Transient(f"a malformed reply ({self._scrubbed(str(error))})") from None

    def _failure(self, url: str, reply: aiohttp.ClientResponse, content: bytes) -> Exception:
        said = f"HTTP {reply.status} {self._scrubbed(content.decode(errors='replace'))}"
        if reply.status in (401, 403):
            return TallyError(f"{url}: {said}. Set {self._settings.api_key_env} to its key.")
        if reply.status not in (408, 429) and (reply.status < 500 or reply.status == 501):
            return Refused(f"{url} refused the request: {said}")
        wait = _retry_after(reply.headers.get("Retry-After", ""))
        if wait > _LONGEST_WAIT:
            return TallyError(f"{url} asks to wait {wait:.0f} s ({said}). Run again then.")
        return Transient(said, wait)

    def _scrubbed(self, text: str) -> str:
        """Servers echo keys in errors, and errors end up in logs."""
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:300]

    async def aclose(self) -> None:
        await self._session.close()
