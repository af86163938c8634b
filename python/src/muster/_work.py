"""What a call returns to PyTorch."""

import math
import queue
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ._engine import Operation
from ._errors import CallTimeoutError


class _Threads:
    """Runs each task at once, since a future's callback may wait for another future. Unlike a
    ThreadPoolExecutor's, these threads do not hold up the exit, which is what ends their calls."""

    def __init__(self) -> None:
        self._tasks: queue.Queue[Callable[[], None]] = queue.Queue()
        self._idle = threading.Semaphore(0)

    def run(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="muster", daemon=True).start()

    def join(self) -> None:
        self._tasks.join()

    def _serve(self) -> None:
        while True:
            try:
                self._tasks.get()()
            finally:
                self._tasks.task_done()
            self._idle.release()


completers = _Threads()


class Work(dist.Work):
    def __init__(self, operations: list[Operation], outputs: list[Tensor], source: int = -1) -> None:
        super().__init__()
        self._operations, self._outputs, self._source = operations, outputs, source
        self._future: torch.futures.Future[Any] | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        for operation in self._operations:
            if not operation.wait(timeout.total_seconds() if timeout else math.inf):
                raise CallTimeoutError(f"muster: the wait timed out after {timeout}; the call goes on")
        if (error := self.exception()) is not None:
            raise error
        return True

    def is_completed(self) -> bool:
        return all(operation.wait(0) for operation in self._operations)

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return next((operation.error for operation in self._operations if operation.wait(0) and operation.error), None)

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def _source_rank(self) -> int:
        rank: int = self._operations[0].result().get("ranks", [self._source])[0]
        return rank

    source_rank = _source_rank

    def get_future(self) -> torch.futures.Future[Any]:
        if self._future is None:
            # C++ takes set_exception for a value. An error that a callback raises reaches it as an error.
            over: torch.futures.Future[Any] = torch.futures.Future()
            self._future = over.then(lambda _: self.result())
            if self.is_completed():
                over.set_result(None)
            else:
                completers.run(lambda: over.set_result(all(operation.wait() for operation in self._operations)))
        return self._future
