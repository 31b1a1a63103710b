"""StepBack: keep a draft up to its suspected error, and resample only the rest."""

from tallybench.arms.stepback.options import Options
from tallybench.arms.stepback.shapes import branches, decide, search

__all__ = ["Options", "branches", "decide", "search"]
