"""Shared-prefix attention on a GPU: a tile of neighbouring queries reads each of its keys once."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tallybench.engines.local.visibility import KeyRuns

TILE = 16


@triton.jit(do_not_specialize=["queries"])  # type: ignore[untyped-decorator]
def _attend(  # type: ignore[no-untyped-def]
    query, keys, values, output, slots, audiences, offsets, queries, scale,
    query_stride, head_stride, store_stride,
    heads: tl.constexpr, group: tl.constexpr, dim: tl.constexpr, tile: tl.constexpr,
    rows: tl.constexpr, columns: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    kv_head = tl.program_id(1)
    row = tl.arange(0, rows)
    member = row // group  # which query of the tile this row belongs to
    index = (tl.program_id(0) * tile + member).to(tl.int64)
    head = kv_head * group + row % group
    column = tl.arange(0, columns)
    inside = ((member < tile) & (index < queries))[:, None] & (column < dim)[None, :]
    source = (index * query_stride + head * head_stride)[:, None] + column[None, :]
    asking = tl.load(query + source, mask=inside, other=0.0)

    peak = tl.full([rows], -1e30, tl.float32)
    total = tl.zeros([rows], tl.float32)
    result = tl.zeros([rows, columns], tl.float32)
    end = tl.load(offsets + tl.program_id(0) + 1)
    for start in range(tl.load(offsets + tl.program_id(0)), end, block):
        entry = start + tl.arange(0, block)
        slot = tl.load(slots + entry, mask=entry < end, other=0).to(tl.int64)
        audience = tl.load(audiences + entry, mask=entry < end, other=0)
        place = kv_head.to(tl.int64) * store_stride + slot[:, None] * dim + column[None, :]
        present = (entry < end)[:, None] & (column < dim)[None, :]
        key = tl.load(keys + place, mask=present, other=0.0)
        value = tl.load(values + place, mask=present, other=0.0)
        scores = tl.dot(asking, tl.trans(key), input_precision="ieee") * scale
        visible = ((audience[None, :] >> member[:, None]) & 1) == 1
        scores = tl.where(visible, scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        fade = tl.exp(peak - new_peak)
        total = total * fade + tl.sum(weights, 1)
        result = result * fade[:, None]
        result += tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        peak = new_peak
    result /= tl.maximum(total, 1e-30)[:, None]  # padding queries see no key
    target = ((index * heads + head) * dim)[:, None] + column[None, :]
    tl.store(output + target, result.to(output.dtype.element_ty), mask=inside)


class CudaAttention:
    """A step's plan, in buffers that stay put so that a CUDA graph can be replayed over them."""

    def __init__(self, max_queries: int, device: torch.device):
        self._slots = torch.zeros(max_queries * 256, dtype=torch.int32, device=device)
        self._audiences = torch.zeros_like(self._slots)  # a bit for each query of the tile
        self._tile_starts = torch.arange(0, max_queries + 2 * TILE, TILE, device=device)
        self._offsets = torch.zeros_like(self._tile_starts, dtype=torch.int32)

    def load(self, runs: KeyRuns) -> bool:
        """Whether the buffers had to grow, which ends the use of any graph captured so far."""
        member = runs.firsts % TILE
        if grown := len(member) > len(self._slots):
            self._slots = self._slots.new_zeros(2 * len(member))
            self._audiences = torch.zeros_like(self._slots)
        self._slots[: len(member)] = runs.slots
        self._audiences[: len(member)] = ((1 << runs.counts) - 1) << member
        self._offsets.copy_(torch.searchsorted(runs.firsts - member, self._tile_starts))
        return grown

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """query: [queries, heads, dim]; keys, values: [key heads, slots, dim]."""
        queries, heads, dim = query.shape
        group = heads // len(keys)
        output = query.new_empty(query.shape)
        wide = dim * query.element_size() > 256  # would overflow shared memory at the usual block
        _attend[triton.cdiv(queries, TILE), len(keys)](
            query, keys, values, output, self._slots, self._audiences, self._offsets, queries,
            scale, query.stride(0), query.stride(1), keys.stride(0),
            heads=heads, group=group, dim=dim, tile=TILE,
            rows=triton.next_power_of_2(TILE * group),
            columns=max(16, triton.next_power_of_2(dim)),
            block=16 if wide else 64,
            num_warps=4 if group <= 4 else 8,
        )  # fmt: skip
        return output
