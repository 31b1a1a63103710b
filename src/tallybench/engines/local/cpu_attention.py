"""Shared-prefix attention on a CPU.

Keys that many queries see go through one dense product. The rest are read in place by sparse
operators, with no padding or copy. The parts merge by their log-sum-exp.
"""

import warnings

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from tallybench.engines.local.operators import attend_with_lse
from tallybench.engines.local.visibility import KeyRuns

TILE = 64
_DENSE_QUERIES, _DENSE_PAIRS = 3, 512  # below these a dense call costs more than it saves


class CpuAttention:
    """One step's plan, which every layer with the same window reuses."""

    def __init__(self, runs: KeyRuns, queries: int, heads: int, kv_heads: int, capacity: int):
        audiences, audience_of, sizes = torch.unique(
            runs.firsts * (TILE + 1) + runs.counts, return_inverse=True, return_counts=True
        )
        counts = audiences % (TILE + 1)
        dense = (counts >= _DENSE_QUERIES) & (counts * sizes >= _DENSE_PAIRS)
        self._blocks = []
        for block in dense.nonzero()[:, 0].tolist():
            first, count = divmod(int(audiences[block]), TILE + 1)
            slots = _as_slice(runs.slots[audience_of == block])
            self._blocks.append((slice(first, first + count), slots))

        sparse = ~dense[audience_of]
        counts = runs.counts[sparse]
        query = _ranges(runs.firsts[sparse], counts)
        slots = (query * capacity + runs.slots[sparse].repeat_interleave(counts)).sort()[0]
        # One sparse row for each (key head, query, head in the group), in that order.
        group = heads // kv_heads
        lengths = torch.bincount(query, minlength=queries)
        starts = (lengths.cumsum(0) - lengths).repeat_interleave(group)
        lengths = lengths.repeat_interleave(group)
        one_head = slots[_ranges(starts, lengths)] % capacity
        self._columns = (one_head + capacity * torch.arange(kv_heads)[:, None]).flatten()
        lengths = lengths.repeat(kv_heads)
        self._offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
        self._row_of = torch.repeat_interleave(lengths)
        with warnings.catch_warnings(action="ignore"):  # torch calls sparse tensors "beta"
            self._pattern = torch.sparse_csr_tensor(
                self._offsets,
                self._columns,
                torch.zeros(len(self._columns)),
                (len(lengths), kv_heads * capacity),
                check_invariants=False,
            )

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """query: [queries, heads, dim]; keys, values: [key heads, slots, dim]."""
        queries, heads, dim = query.shape
        kv_heads = len(keys)
        grouped = query.float().unflatten(1, (kv_heads, -1)).transpose(0, 1).contiguous()
        output, lse = self._dense(grouped, keys, values, scale)

        scores = torch.sparse.sampled_addmm(
            self._pattern, grouped.view(-1, dim), keys.view(-1, dim).T, beta=0, alpha=scale
        ).values()
        peak = torch.segment_reduce(scores, "max", offsets=self._offsets).maximum(lse)
        weights = scores.sub_(peak.index_select(0, self._row_of)).exp_()
        dense_weight = (lse - peak).exp_()
        total = torch.segment_reduce(weights, "sum", offsets=self._offsets) + dense_weight
        merged = embedding_bag(
            self._columns,
            values.view(-1, dim),
            self._offsets,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )
        merged.addcmul_(output, dense_weight[:, None]).div_(total[:, None])
        by_query = merged.view(kv_heads, queries, -1, dim).transpose(0, 1)
        return by_query.reshape(queries, heads, dim).to(query.dtype)

    def _dense(
        self, grouped: Tensor, keys: Tensor, values: Tensor, scale: float
    ) -> tuple[Tensor, Tensor]:
        output = torch.zeros_like(grouped)
        lse = torch.full(grouped.shape[:-1], -torch.inf)
        for rows, slots in self._blocks:
            part, part_lse = attend_with_lse(
                grouped[:, rows].flatten(1, 2), _pick(keys, slots), _pick(values, slots), scale
            )
            so_far, so_far_lse = output[:, rows].flatten(1, 2), lse[:, rows].flatten(1, 2)
            so_far.lerp_(part, torch.sigmoid(part_lse - so_far_lse)[..., None])
            so_far_lse.copy_(torch.logaddexp(so_far_lse, part_lse))
        return output.flatten(0, 2), lse.flatten()


def _ranges(starts: Tensor, lengths: Tensor) -> Tensor:
    """range(start, start + length) for each pair, joined."""
    shifts = (starts - (lengths.cumsum(0) - lengths)).repeat_interleave(lengths)
    return shifts + torch.arange(len(shifts))


def _as_slice(slots: Tensor) -> Tensor | slice:
    low, high = int(slots.min()), int(slots.max())
    return slice(low, high + 1) if high - low + 1 == len(slots) else slots


def _pick(store: Tensor, slots: Tensor | slice) -> Tensor:
    return store[:, slots] if isinstance(slots, slice) else store.index_select(1, slots)
