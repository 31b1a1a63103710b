"""Run a command, and end it with all its children when our standard input closes.

The parent holds the other end of that pipe, so this works however the parent ends, kill -9 too.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_GRACE_SECONDS = 15


def main(scratch: str, command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    done = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: done.set())

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        done.set()

    threading.Thread(target=watch, daemon=True).start()
    while child.poll() is None and not done.wait(0.1):
        pass
    with suppress(ProcessLookupError, PermissionError):  # raised once the group is empty
        os.killpg(child.pid, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        while child.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
    return child.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
