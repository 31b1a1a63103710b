"""With no GPU, its runner and kernel still run: on the CPU, in Triton's interpreter."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
@pytest.mark.skipif(torch.cuda.is_available(), reason="test_fast_path runs it on the GPU")
def test_the_gpu_runner_gives_plain_attentions_logits():
    # Triton chooses the interpreter on import.
    env = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, __file__], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    errors = list(map(float, done.stdout.split()))
    assert len(errors) == 2
    assert max(errors) < 2e-4


if __name__ == "__main__":
    import test_fast_path as fast
    from tiny_models import twins

    from tallybench.engines.local.cuda_runner import CudaRunner

    fast.make_runner = lambda model, settings: CudaRunner(model, 10**7, batch=19)
    for architecture in ("llama", "gemma3_text"):
        model, reference = twins(architecture)
        sequences = fast.workload()
        for sequence in sequences:
            sequence.room = min(sequence.room, 5)
        print(fast.largest_error(fast.run(model, sequences)[0], reference))
