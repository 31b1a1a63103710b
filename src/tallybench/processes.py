"""Processes that must not outlive the one that wanted them."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tallybench.types import TallyError

_LOG_LINES, _GRACE_SECONDS = 25, 15
_LONGEST_FOLDER = 70


def last_lines(text: str) -> str:
    return "\n".join(text.splitlines()[-_LOG_LINES:])


class Server:
    """A command that listens on this machine only, tied to us by a lifeline."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        env: Mapping[str, str],
        secret: str,
        log: Path,
        scratch: str = "",
        private: bool = False,
    ):
        """`scratch` is a folder to remove once it has ended.

        It gets a free loopback port as `--port`, or if private, a Unix socket as `--uds`.
        """
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.socket = None
        if private:
            # A socket's path may have only about 100 characters, which a job's TMPDIR can pass.
            short = len(tempfile.gettempdir()) < _LONGEST_FOLDER
            scratch = tempfile.mkdtemp(prefix="tallybench-", dir=None if short else "/tmp")
            self.socket = f"{scratch}/socket"
        place = ["--uds", self.socket] if self.socket else ["--port", str(self.port)]
        self._name, self._secret, self._log = name, secret, log
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("wb") as output:
            lifeline = [sys.executable, "-m", "tallybench.lifeline", scratch]
            self._process = subprocess.Popen(
                [*lifeline, *command, *place],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, **env},
                start_new_session=True,
            )

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            raise self._error("stopped")

    def wait_until_listening(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.check_alive()
            family = socket.AF_UNIX if self.socket else socket.AF_INET
            with suppress(OSError), socket.socket(family) as knock:
                knock.settimeout(1)
                knock.connect(self.socket or ("127.0.0.1", self.port))
                return
            time.sleep(0.05)
        raise self._error(f"did not start in {seconds} s")

    def _error(self, what: str) -> TallyError:
        log = self._log.read_text(errors="replace").replace(self._secret, "[key]")
        return TallyError(f"{self._name} {what}. The end of {self._log}:\n{last_lines(log)}")

    def stop(self) -> None:
        self._process.communicate()  # closes the lifeline and waits


@contextmanager
def cancelled_by_sigterm() -> Iterator[None]:
    """As by Ctrl-C. Prefect's own handler raises inside any callback, which may swallow it."""
    task, loop, received = asyncio.current_task(), asyncio.get_running_loop(), []
    if task is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def cancel(*_: object) -> None:
        received.append(loop.call_soon_threadsafe(task.cancel))

    previous = signal.signal(signal.SIGTERM, cancel)
    try:
        yield
    except asyncio.CancelledError:
        if received:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGTERM, previous)


def end_with(pid: int) -> None:
    """Terminate this process once that one has gone, however it went."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            other = psutil.Process(pid)
            while other.is_running() and other.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def end_with_dvc() -> None:
    """A killed DVC leaves its stage running, where it would hold the GPU against the rerun."""
    if "DVC_STAGE" not in os.environ or not (parent := psutil.Process().parent()):
        return
    through_shell = parent.name().endswith("sh") and "-c" in parent.cmdline()
    dvc = parent.ppid() if through_shell else parent.pid
    # A stage is in DVC's process group, unless a launcher such as `srun` gave it its own. A parent
    # in any other group has adopted it, so DVC died while the stage was starting.
    if os.getpgrp() not in (os.getpgid(dvc), os.getpid(), parent.pid):
        raise KeyboardInterrupt
    end_with(dvc)
