"""The engine's library, and the operations that run in it. ctypes lets go of the GIL for each call."""

import ctypes
import itertools
import json
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_double, c_int64, c_void_p
from pathlib import Path
from typing import Any

from ._errors import BY_KIND, MusterError
from ._forks import close_engine_sockets

# Python sees signals between waits of so many seconds.
SLICE = 0.05

_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "configure": (None, [c_char_p]),
    "join": (None, [c_int64] * 3 + [c_char_p] * 2 + [c_double]),
    "address": (c_void_p, [c_int64]),
    "subgroup": (None, [c_int64, c_int64, c_void_p, c_int64, c_double]),
    "close": (None, [c_int64] * 2),
    "start": (None, [c_int64] * 5 + [c_void_p, c_int64] * 2 + [c_int64] * 2 + [c_void_p] * 2 + [c_int64, c_char_p, c_double]),
    "wait": (c_bool, [c_int64, c_double]),
    "cancel": (None, [c_int64, c_char_p]),
    "finish": (c_void_p, [c_int64]),
    "free": (None, [c_void_p]),
}

_library = ctypes.CDLL(str(Path(__file__).with_name("libmuster.so")))
for _name, (_result, _arguments) in _SIGNATURES.items():
    _function = getattr(_library, f"muster_{_name}")
    _function.restype, _function.argtypes = _result, _arguments

_numbers = itertools.count(1)
_forked = False
# The addresses of the members of each group that this process has joined, its own, and the rest.
members: dict[int, tuple[str, list[str]]] = {}


def _after_fork() -> None:
    global _forked
    _forked = True
    close_engine_sockets(members.values())


os.register_at_fork(after_in_child=_after_fork)


def is_forked() -> bool:
    return _forked


def engine() -> ctypes.CDLL:
    if _forked:
        raise MusterError("muster: this process was forked after the engine had started, so it cannot make calls; use the spawn method")
    return _library


def take_text(pointer: int) -> str:
    text = ctypes.string_at(pointer).decode()
    engine().muster_free(pointer)
    return text


def int_array(values: Sequence[int] | None) -> Any:
    return None if values is None else (c_int64 * len(values))(*values)


class Operation:
    """Something that the engine does. `then` runs once if it succeeds, and `memory` is kept until it is over."""

    def __init__(self, then: Callable[[], None] | None = None, memory: object = None) -> None:
        self.number = next(_numbers)
        self.is_started = False
        self.outcome: dict[str, Any] | None = None
        self.error: Exception | None = None
        self._then, self._memory = then, memory
        self._finishing = threading.Lock()

    def wait(self, limit: float = math.inf) -> bool:
        """Reports whether the operation is over. An interrupt cancels it, here and on the other ranks."""
        if self.outcome is not None:
            return True
        deadline = time.monotonic() + limit
        try:
            while not engine().muster_wait(self.number, min(SLICE, deadline - time.monotonic())):
                if time.monotonic() >= deadline:
                    return False
        except BaseException as interrupt:
            self.cancel(type(interrupt).__name__)
            self.wait(1)
            raise
        with self._finishing:
            if self.outcome is None:
                self._finish()
        return True

    def result(self) -> dict[str, Any]:
        self.wait()
        if self.error is not None:
            raise self.error
        assert self.outcome is not None
        return self.outcome

    def cancel(self, why: str) -> None:
        engine().muster_cancel(self.number, why.encode())

    def _finish(self) -> None:
        # An interrupt from here on must not look like success to a later wait.
        earlier, self.error = self.error, MusterError("muster: the call was interrupted")
        text = engine().muster_finish(self.number)
        outcome = json.loads(take_text(text)) if text else {}
        if "error" in outcome:
            self.error = BY_KIND.get(outcome.get("kind", ""), MusterError)(outcome["error"], outcome.get("ranks", ()))
        elif earlier is None:
            try:
                if self._then is not None:
                    self._then()
                self.error = None
            except RuntimeError as error:
                self.error = error
        self._then, self._memory, self.outcome = None, None, outcome
