"""The GPUs that this process was given, and what our servers use of them, through NVML."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pynvml


def visible_gpus() -> list[Any]:
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:
        return []
    given = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    handles = []
    for name in map(str.strip, given.split(",")):
        try:
            by_index = name.isdigit()
            find = (
                pynvml.nvmlDeviceGetHandleByIndex if by_index else pynvml.nvmlDeviceGetHandleByUUID
            )
            handles.append(find(int(name) if by_index else name))
        except pynvml.NVMLError:
            break  # CUDA also ignores everything from the first name that it does not know
    return handles


@dataclass
class Share:
    seconds: float = 0.0


class GpuMeter:
    """One for all our servers, since they share the same GPUs."""

    def __init__(self, handles: list[Any], in_use: int):
        self.hardware = f"{in_use} x {pynvml.nvmlDeviceGetName(handles[0])}"
        self._in_use = in_use
        self._handles = handles[:in_use]
        self._memory_before = self._peak = self._memory()
        self._memory_read_at = 0.0
        self._running = 0
        self._changed_at = 0.0
        self._seconds_each = 0.0  # what a call running since the start would have been charged

    def _memory(self) -> int:
        return sum(pynvml.nvmlDeviceGetMemoryInfo(handle).used for handle in self._handles)

    def peak_bytes(self) -> int | None:
        if len(self._handles) < self._in_use:
            return None  # some are on other machines
        if time.monotonic() - self._memory_read_at > 1:
            self._peak, self._memory_read_at = max(self._peak, self._memory()), time.monotonic()
        return self._peak - self._memory_before

    @contextmanager
    def share(self) -> Iterator[Share]:
        """Calls in flight each get a token a step, so they split the GPUs' time evenly."""
        share, at_start = Share(), self._change(1)
        try:
            yield share
        finally:
            share.seconds = self._change(-1) - at_start

    def _change(self, calls: int) -> float:
        now = time.perf_counter()
        if self._running:
            self._seconds_each += (now - self._changed_at) * self._in_use / self._running
        self._changed_at, self._running = now, self._running + calls
        return self._seconds_each
