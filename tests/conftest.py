import gc
import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]
# Tests run side by side, and threads that wait by spinning would starve each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many processes compiles its imports
gc.set_threshold(100_000)  # as a command does
_SLOWEST = ("api", "dvc", "engine_contract", "statistics", "verdicts")


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that no core is idle at the end."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in _SLOWEST)


@pytest.fixture(scope="session")
def shared():
    folder = REPOSITORY.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the public test data is not beside this checkout")
    return folder


# In a background job Ctrl-C is ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_outside_services(monkeypatch):
    """A developer's own servers must not receive test runs."""
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "PREFECT_API_URL", "DVC_ROOT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    from tiny_models import save_checkpoint

    return save_checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="session")
def smollm():
    return {
        "name": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    }


@pytest.fixture(scope="session")
def new_workspace(tmp_path_factory):
    from workspaces import tallybench

    tallybench("init", folder := tmp_path_factory.mktemp("new"))
    return folder


@pytest.fixture
def workspace(new_workspace, tmp_path, monkeypatch, checkpoint):
    from workspaces import Workspace, write_questions

    monkeypatch.chdir(shutil.copytree(new_workspace, tmp_path / "workspace"))
    write_questions(6)
    workspace = Workspace(monkeypatch)
    arms = {"sc": {"samples": 16}, "stepback": {"suffixes": 6}, "rstar": {"rollouts": 4}}
    workspace.set(
        arms={"greedy": {}} | arms,
        data={"name": "file", "path": "questions.jsonl", "size": None},
        model={"name": str(checkpoint), "revision": None},
        engine={"memory_gb": 0.05},
    )
    return workspace


@pytest.fixture
def server(workspace, monkeypatch):
    """A scripted server that the workspace is attached to."""
    from scripted_server import ScriptedServer, Serving

    from tallybench.engines.server import endpoint

    monkeypatch.setattr(endpoint, "_back_off", lambda failures: 0.01)
    server = ScriptedServer()
    with Serving(server.app()) as url:
        server.url = url
        workspace.set(engine={"kind": "server", "url": url}, model={"served_as": "model"})
        workspace.set(arms={"greedy": {}, "sc": {"samples": 4}})
        yield server


@pytest.fixture
def chromium():
    """Opens a tab. Playwright keeps an event loop running, so call it after any generation."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")

    @contextmanager
    def new_tab():
        with sync_playwright() as playwright:
            yield playwright.chromium.launch(executable_path=program).new_page()

    return new_tab
