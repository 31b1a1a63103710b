"""rStar (Qi et al., 2025): tree search over five reasoning actions, checked by a discriminator."""

from tallybench.arms.rstar.choice import decide, tree_of
from tallybench.arms.rstar.options import Options
from tallybench.arms.rstar.rollouts import search

__all__ = ["Options", "decide", "search", "tree_of"]
