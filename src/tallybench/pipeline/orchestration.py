"""Prefect's settings, which it reads from the environment on import."""

import os
import secrets
import signal
import sys
from contextlib import suppress

import psutil

from tallybench.errors import INTERRUPTED
from tallybench.settings import Settings

_SHOW_CURSOR = "\x1b[?25h"  # the progress line hides it


def configure_prefect(settings: Settings) -> None:
    # A failure ends in one line of ours; a user's server still gets the full log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if os.environ.get("PREFECT_API_URL"):
        return
    signal.signal(signal.SIGINT, _leave)
    home = settings.state_folder / "prefect"
    home.mkdir(parents=True, exist_ok=True)
    # The temporary server listens on loopback, but would accept any local user or web page.
    login = f"tallybench:{secrets.token_urlsafe()}"
    os.environ.update(
        PREFECT_HOME=str(home),
        PREFECT_SERVER_ALLOW_EPHEMERAL_MODE="true",
        PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="180",
        PREFECT_SERVER_API_AUTH_STRING=login,
        PREFECT_API_AUTH_STRING=login,
    )


def _leave(*_: object) -> None:
    """Ctrl-C reaches the temporary server too, and Prefect would retry it for minutes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    children = psutil.Process().children()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.terminate()
    psutil.wait_procs(children, timeout=20)
    os.write(sys.stderr.fileno(), f"{_SHOW_CURSOR * sys.stderr.isatty()}\n{INTERRUPTED}\n".encode())
    os._exit(130)
