"""The `math` kind: math-verify decides what is equal, in a process that can be given up on."""

import atexit
import json
import subprocess
import sys
import threading
from collections.abc import Hashable
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tallybench.answers.kinds import AnswerKind
from tallybench.errors import notify
from tallybench.files import hash_file, hash_value
from tallybench.numbers import Gold
from tallybench.types import TallyError

_WORKER = Path(__file__).with_name("math_worker.py")
_LIBRARIES = ("math-verify", "latex2sympy2_extended", "sympy")
_LONGEST = 1000  # characters; anything longer is compared as text


class _MathProcess:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def ask(self, function: str, *answers: str) -> Any:
        """None if the worker ran out of time or memory."""
        with self._lock:
            try:
                process = self._process or self._start()
                assert process.stdin and process.stdout
                print(json.dumps([function, *answers]), file=process.stdin, flush=True)
                line = process.stdout.readline()
            except BaseException:  # after Ctrl-C, its next line would answer this question
                self._stop()
                raise
            if not line:
                self._stop()
                notify(f"Gave up on evaluating {' and '.join(answers):.200}; compared as text.")
            return json.loads(line or "null")

    def _start(self) -> subprocess.Popen[str]:
        # -P keeps this folder's own modules from hiding the standard library's.
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", _WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        if not (process.stdout and process.stdout.readline()):
            raise TallyError("math-verify could not be started: see the error above.")
        return process

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._process = None


_math_verify = _MathProcess()


@lru_cache(maxsize=2**17)
def _fingerprint(answer: str) -> str | None:
    """None for an answer that cannot be evaluated."""
    found: str | None = _math_verify.ask("fingerprint", answer) if len(answer) <= _LONGEST else None
    return found


@lru_cache(maxsize=2**17)
def _verified(gold: str, answer: str) -> bool:
    if gold == answer:
        return True
    evaluable = _fingerprint(gold) is not None and _fingerprint(answer) is not None
    return evaluable and bool(_math_verify.ask("verify", gold, answer))


class Math(AnswerKind):
    name = "math"
    one_spelling = False

    def spelled(self, answer: str) -> str | None:
        return " ".join(answer.split()) or None

    def is_right(self, answer: str, gold: Gold) -> bool:
        return _verified(gold.value, answer)

    def same(self, one: str, other: str) -> bool:
        return _verified(one, other) and _verified(other, one)  # its test is not symmetric

    def bucket(self, answer: str) -> Hashable:
        return _fingerprint(answer)

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "hash": hash_value([hash_file(Path(__file__)), hash_file(_WORKER)]),
            "libraries": {name: version(name) for name in _LIBRARIES},
        }
