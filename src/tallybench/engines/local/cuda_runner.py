"""The fast path on a GPU, replayed from CUDA graphs so that Python does not set the pace."""

from typing import Any

import torch
from torch import Tensor

from tallybench.engines.local.cuda_attention import TILE, CudaAttention
from tallybench.engines.local.tree_runner import TreeRunner
from tallybench.engines.local.visibility import key_runs


class CudaRunner(TreeRunner):
    chunk = 2048

    def __init__(self, model: Any, memory_bytes: int, batch: int):
        super().__init__(model, memory_bytes, batch)
        self._attention = {
            window: CudaAttention(self.chunk, self.device) for window in self._windows
        }
        self._inputs = torch.zeros((3, self.chunk), dtype=torch.long, device=self.device)
        self._graphs: dict[int, torch.cuda.CUDAGraph] = {}
        # These rotations branch on the positions, which a graph cannot do.
        rope = str(model.config.rope_parameters)
        self._replayable = self.device.type == "cuda" and not (
            "longrope" in rope or "dynamic" in rope
        )

    def _compute(self, tokens: Tensor, positions: Tensor, slots: Tensor, paths: Tensor) -> None:
        for window, attention in self._attention.items():
            if attention.load(key_runs(paths, positions, window, TILE)):
                self._graphs.clear()
        count = len(tokens)
        size = max(TILE, 1 << (count - 1).bit_length()) if count <= 128 else count + -count % 128
        inputs = self._inputs[:, :size]
        inputs[:, :count] = torch.stack([tokens, positions, slots])
        inputs[2, count:] = self.capacity  # padding writes to a slot that nothing reads

        def forward() -> None:
            self._forward(inputs[0], inputs[1], inputs[2], self._attention)

        if size in self._graphs:
            self._graphs[size].replay()
            return
        forward()  # also compiles the kernels, which must not happen during a capture
        if self._replayable:
            shared_memory = next((graph.pool() for graph in self._graphs.values()), None)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, shared_memory, capture_error_mode="thread_local"):
                forward()
            self._graphs[size] = graph
