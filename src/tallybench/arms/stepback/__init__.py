"""StepBack: keep a draft up to its suspected error, and resample only the rest."""

from tallybench.arms.stepback.options import Options
from tallybench.arms.stepback.shapes import Branch, branches, decide, search

__all__ = ["Branch", "Options", "branches", "decide", "search"]
