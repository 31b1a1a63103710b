"""Starting and stopping vLLM, with a scripted program in its place."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from tiny_models import save_checkpoint
from workspaces import row

from tallybench.engines import gpus, vllm
from tallybench.errors import INTERRUPTED
from tallybench.settings import EngineSettings
from tallybench.types import TallyError

PROGRAM = shlex.join([sys.executable, str(Path(__file__).with_name("scripted_server.py"))])


@pytest.fixture
def started(workspace, tmp_path):
    """Each server's arguments, by process id."""
    (record := tmp_path / "record").mkdir()
    engine = {"kind": "vllm", "vllm_command": PROGRAM, "vllm_args": f"--record {record}"}
    workspace.set(engine=engine, data={"size": 2})
    return lambda: {int(path.stem): json.loads(path.read_text()) for path in record.iterdir()}


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_second_model_gets_a_second_server_and_both_are_stopped(workspace, started, tmp_path):
    workspace.set(discriminator={"name": str(save_checkpoint(tmp_path / "second", seed=1))})
    workspace.generate()
    assert len(started()) == 2
    assert all(map(gone, started()))
    for arguments in started().values():
        assert arguments[arguments.index("--host") + 1] == "127.0.0.1"
        assert arguments[arguments.index("--gpu-memory-utilization") + 1] == "0.45"
    rstar = row(workspace.score(), "rstar@4")
    assert rstar["discriminator_output_tokens"] == rstar["verification_output_tokens"] > 0
    assert (workspace.generate(), len(started())) == (0, 2)  # all cached: none is started


@pytest.mark.parametrize("calls", [0, 5])
def test_a_server_that_dies_is_reported_with_its_log(workspace, started, calls):
    workspace.set(engine={"vllm_args": f"--die-after {calls}"})
    with pytest.raises(TallyError, match=r"(?s)vLLM stopped.*the scripted kind"):
        workspace.generate()


def test_the_server_is_stopped_after_an_error(workspace, started):
    Path("data/parsers/default.py").write_text(
        "def parse(text, finish):\n    assert 'Think' not in text\n    return None, 'none', None\n"
    )
    with pytest.raises(TallyError, match="AssertionError"):
        workspace.generate()
    assert len(started()) == 1
    assert all(map(gone, started()))


def test_the_server_ends_when_its_parent_is_killed(started, tmp_path):
    code = (
        "import pathlib, time\n"
        "from tallybench.engines import vllm\n"
        "from tallybench.settings import load_settings\n"
        "engine = load_settings().engine\n"
        "arguments = vllm.serve_arguments('model', None, 512, 1, engine)\n"
        "server = vllm.launch(arguments, engine, 'key', pathlib.Path('log'))\n"
        "time.sleep(60)\n"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        while parent.poll() is None and not any((tmp_path / "record").iterdir()):
            time.sleep(0.1)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    psutil.wait_procs(family, timeout=5, callback=None)
    assert len(family) == 2
    assert all(gone(process.pid) for process in family)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_flow_and_all_that_it_started(workspace, started, tmp_path, how):
    workspace.set(arms={"sc": {"samples": 1000}}, repeats=5)
    workspace.freeze()
    flow = [sys.executable, "flows/generate.py"]
    with subprocess.Popen(flow, process_group=0, stderr=subprocess.PIPE, text=True) as parent:
        while parent.poll() is None and not any((tmp_path / "record").iterdir()):
            time.sleep(0.1)
        family = psutil.Process(parent.pid).children(recursive=True)
        os.killpg(parent.pid, how)  # as a terminal does
        said = parent.communicate()[1]
    assert (parent.returncode, said.splitlines()[-1]) == (130, INTERRUPTED)
    assert len(family) >= 3  # Prefect's server, the lifeline and vLLM
    assert all(gone(process.pid) for process in family)


def test_no_gpu_is_said_at_once(workspace, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    workspace.set(engine={"kind": "vllm"})
    with pytest.raises(TallyError, match="no NVIDIA GPU"):
        workspace.generate()


def test_the_pinned_version_and_the_users_arguments_are_passed(tmp_path):
    settings = EngineSettings(kind="vllm", vllm_args="-tp 2 --data-parallel-size=3 --host 0.0.0.0")
    assert f"vllm=={vllm.version(settings)}" in vllm.command(settings)
    assert vllm.parallelism(settings) == (3, 6)
    (tmp_path / "adapter_config.json").write_text('{"r": 24}')
    line = " ".join(vllm.serve_arguments(Path("model"), tmp_path, 512, 1, settings))
    assert f"--max-lora-rank 32 --lora-modules adapter={tmp_path} -tp 2" in line
    assert line.rpartition("--host ")[2].startswith("127.0.0.1")


def test_calls_in_flight_split_the_gpus_time(monkeypatch):
    used, clock = iter([10, 20, 70, 80]), iter([0, 2, 6, 7])
    monkeypatch.setattr(gpus.pynvml, "nvmlDeviceGetName", lambda handle: "card")
    monkeypatch.setattr(
        gpus.pynvml, "nvmlDeviceGetMemoryInfo", lambda _: SimpleNamespace(used=next(used))
    )
    monkeypatch.setattr(
        gpus, "time", SimpleNamespace(perf_counter=clock.__next__, monotonic=lambda: 9)
    )
    meter = gpus.GpuMeter(["a", "b", "unused"], in_use=2)
    with meter.share() as long, meter.share() as short:
        pass
    assert (short.seconds, long.seconds, meter.peak_bytes()) == (4, 10, 120)
