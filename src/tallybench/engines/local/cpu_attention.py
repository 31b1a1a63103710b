"""Shared-prefix attention on a CPU.

Keys that many queries see go through one dense product. The rest are read in place by sparse
operators, with no padding or copy. The parts merge by their log-sum-exp.
"""

import warnings
from collections.abc import Callable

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
        group = heads // kv_heads
        self._blocks = []
        for block in dense.nonzero()[:, 0].tolist():
            first, count = divmod(int(audiences[block]), TILE + 1)
            rows = (first * group, count * group)
            self._blocks.append((rows, _picker(runs.slots[audience_of == block])))
        rows_of_blocks = _ranges(audiences[dense] // (TILE + 1) * group, counts[dense] * group)
        head = torch.arange(kv_heads)[:, None]
        self._row_of_part = (rows_of_blocks + queries * group * head).flatten()

        sparse = ~dense[audience_of]
        counts = runs.counts[sparse]
        query = _ranges(runs.firsts[sparse], counts)
        slots = (query * capacity + runs.slots[sparse].repeat_interleave(counts)).sort()[0]
        # One sparse row for each (key head, query, head in the group), in that order.
        lengths = torch.bincount(query, minlength=queries)
        starts = (lengths.cumsum(0) - lengths).repeat_interleave(group)
        lengths = lengths.repeat_interleave(group)
        one_head = slots[_ranges(starts, lengths)] % capacity
        self._columns = (one_head + capacity * head).flatten()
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
        kv_heads = keys.shape[0]
        grouped = query.float().view(queries, kv_heads, -1).transpose(0, 1).reshape(-1, dim)
        scores = torch.sparse.sampled_addmm(
            self._pattern, grouped, keys.view(-1, dim).T, beta=0, alpha=scale
        ).values()
        peak = torch.segment_reduce(scores, "max", offsets=self._offsets, unsafe=True)
        if self._blocks:
            parts, lse = self._dense(grouped.view(1, kv_heads, -1, dim), keys, values, scale)
            peak.scatter_reduce_(0, self._row_of_part, lse, "amax")

        weights = scores.sub_(peak.index_select(0, self._row_of)).exp_()
        total = torch.segment_reduce(weights, "sum", offsets=self._offsets, unsafe=True)
        merged = embedding_bag(
            self._columns,
            values.view(-1, dim),
            self._offsets,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )
        if self._blocks:
            weights = lse.sub_(peak.index_select(0, self._row_of_part)).exp_()
            total.index_add_(0, self._row_of_part, weights)
            merged.index_add_(0, self._row_of_part, parts.mul_(weights[:, None]))
        by_query = merged.div_(total[:, None]).view(kv_heads, queries, -1).transpose(0, 1)
        return by_query.reshape(queries, heads, dim).to(query.dtype)

    def _dense(
        self, grouped: Tensor, keys: Tensor, values: Tensor, scale: float
    ) -> tuple[Tensor, Tensor]:
        keys, values = keys[None], values[None]
        outputs, lses = zip(
            *(
                attend_with_lse(grouped.narrow(2, *rows), pick(keys), pick(values), scale)
                for rows, pick in self._blocks
            ),
            strict=True,
        )
        return torch.cat(outputs, 2).flatten(0, 2), torch.cat(lses, 2).flatten()


def _ranges(starts: Tensor, lengths: Tensor) -> Tensor:
    """range(start, start + length) for each pair, joined."""
    shifts = (starts - (lengths.cumsum(0) - lengths)).repeat_interleave(lengths)
    return shifts + torch.arange(len(shifts))


def _picker(slots: Tensor) -> Callable[[Tensor], Tensor]:
    low, count = int(slots.min()), len(slots)
    if int(slots.max()) - low + 1 == count:  # as a prefix usually is; then nothing is copied
        return lambda store: store.narrow(2, low, count)
    return lambda store: store.index_select(2, slots)
