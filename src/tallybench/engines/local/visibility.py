"""Which stored keys each query may see, in a form that exposes what neighbours share."""

from dataclasses import dataclass

import torch
from torch import Tensor

NO_SLOT = -1


@dataclass(frozen=True)
class KeyRuns:
    """Key `slots[i]` is seen by `counts[i]` queries from `firsts[i]` on. Ordered by tile."""

    slots: Tensor
    firsts: Tensor
    counts: Tensor


def key_runs(paths: Tensor, positions: Tensor, window: int | None, tile: int) -> KeyRuns:
    """`paths[q, p]` is the slot at position p of query q's text. No run crosses a tile.

    Any order of the queries is right; one that puts relatives side by side gives longer runs.
    """
    queries, length = paths.shape
    behind = positions[:, None] - torch.arange(length, device=paths.device)
    hidden = behind < 0 if window is None else (behind < 0) | (behind >= window)
    padded = torch.nn.functional.pad(
        paths.masked_fill(hidden, NO_SLOT), (0, 0, 0, -queries % tile), value=NO_SLOT
    )
    columns = padded.view(-1, tile, length).transpose(1, 2).contiguous()
    changes = torch.ones_like(columns, dtype=torch.bool)
    changes[..., 1:] = columns[..., 1:] != columns[..., :-1]
    starts = changes.flatten().nonzero()[:, 0]
    counts = torch.diff(starts, append=starts.new_full((1,), columns.numel()))
    slots = columns.flatten()[starts]
    real = (slots != NO_SLOT).nonzero()[:, 0]
    starts = starts[real]
    return KeyRuns(
        slots[real].long(), starts // (tile * length) * tile + starts % tile, counts[real]
    )
