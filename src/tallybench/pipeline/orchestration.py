"""Prefect's settings, which it reads from the environment on import."""

import os
import secrets

from tallybench.settings import Settings


def configure_prefect(settings: Settings) -> None:
    # A failure ends in one line of ours; a user's server still gets the full log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if os.environ.get("PREFECT_API_URL"):
        return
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
