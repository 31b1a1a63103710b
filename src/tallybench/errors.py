"""Ending a command with one line that names the cause."""

import atexit
import gc
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tallybench.types import TallyError

INTERRUPTED = "Interrupted. Finished calls are kept."
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from a model or a file must not drive the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def notify(message: str) -> None:
    """Something that the user should know, kept out of the output that programs read."""
    print(printable(message), file=sys.stderr)


def first_cause(error: Exception) -> Exception:
    return first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _skip_last_collection() -> None:
    """Python would walk the libraries' million objects once more as it exits."""
    if "triton" not in sys.modules:  # it would report its frozen objects as leaks
        gc.freeze()


@contextmanager
def reported() -> Iterator[None]:
    """Around the whole of a command or a stage: it sets the process up, and reports a failure."""
    gc.set_threshold(100_000)  # imports and ledgers make many objects, and little garbage
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may be ASCII
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except KeyboardInterrupt:
        print(INTERRUPTED, file=sys.stderr)
        sys.exit(130)
    except (TallyError, OSError, ExceptionGroup) as raised:
        if not isinstance(error := first_cause(raised), TallyError | OSError):
            raise
        sys.exit(f"error: {printable(str(error))}")
