"""One group of the engine's, and the calls that are in flight on it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from torch import Tensor
from torch.distributed import ReduceOp

from ._buffers import Buffer, Refusal, type_of
from ._engine import Operation, engine, int_array, is_forked, members
from ._errors import MusterError


class Op(IntEnum):
    """The engine's numbers for its operations."""

    BARRIER = 1
    BROADCAST = 2
    ALL_REDUCE = 3
    REDUCE = 4
    GATHER = 5
    SCATTER = 6
    ALL_GATHER = 7
    REDUCE_SCATTER = 8
    ALL_TO_ALL = 9
    SEND = 12
    RECEIVE = 13


_REDUCTIONS = {
    op: number
    for number, op in enumerate(
        [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX, ReduceOp.AVG, ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR], start=1
    )
}


class Call(NamedTuple):
    """`dst` and `src` are the same list for a call in place, and `peer` is also the root."""

    op: Op
    dst: Sequence[Tensor] = ()
    src: Sequence[Tensor] = ()
    reduction: Any = None
    peer: int = 0
    tag: int = 0
    counts: Sequence[int] | None = None
    recv_counts: Sequence[int] | None = None


class Calls:
    def __init__(self, group: int) -> None:
        self.group = group
        # A call's memory must outlive it, even if its Work is dropped.
        self._started: dict[Operation, Op] = {}
        self._sweep_at = 0

    def start_all(self, calls: Sequence[Call], timeout: float) -> list[Operation]:
        """The other ranks start every part of a coalesced call, so each takes its turn here too."""
        started: list[Operation] = []
        try:
            for call in calls:
                started.append(self.start(call, timeout))
        except BaseException as error:
            self.refuse(calls[0], why := f"another part of the call failed: {error}", turns=len(calls) - len(started) - 1)
            for operation in started:
                operation.cancel(why)
                operation.wait()
            raise
        return started

    def start(self, call: Call, timeout: float) -> Operation:
        try:
            reduction = 0 if call.reduction is None else _REDUCTIONS.get(call.reduction.op)
            if reduction is None:
                raise Refusal(f"there is no reduction {call.reduction.op.name}")
            dtype = type_of([*call.dst, *call.src], reduction != 0)
            src = Buffer(call.src, read=True)
            dst = src if call.dst is call.src else Buffer(call.dst, read=False)
            counts, recv_counts = int_array(call.counts), int_array(call.recv_counts)
            if len(self._started) > self._sweep_at:
                self._sweep()
        except Refusal as refusal:
            raise self.refuse(call, str(refusal)) from None
        except BaseException as error:  # A copy can run out of memory, or be interrupted.
            self.refuse(call, repr(error))
            raise
        operation = Operation(dst.write_back, src)
        self._started[operation] = call.op
        engine().muster_start(
            operation.number, self.group, call.op, dtype, reduction, dst.address, dst.length, src.address, src.length,
            call.peer, call.tag, counts, recv_counts, len(call.counts or ()), None, timeout,
        )  # fmt: skip
        operation.is_started = True
        return operation

    def refuse(self, call: Call, why: str, turns: int = 1) -> MusterError:
        """Has a call fail on the other ranks too. Otherwise this rank's next would pair with it."""
        for _ in range(turns):
            operation, op = Operation(), call.op if call.op >= Op.SEND else Op.BARRIER
            engine().muster_start(
                operation.number, self.group, op, type_of([], reduces=False), 0, None, 0, None, 0,
                call.peer, call.tag, None, None, 0, why.encode(), 1,
            )  # fmt: skip
            operation.wait()
        return MusterError(f"muster: {call.op.name.lower().replace('_', '-')}: {why}")

    def collectives_in_flight(self) -> list[Operation]:
        started = self._started.copy().items()
        return [operation for operation, op in started if op < Op.SEND and operation.is_started and operation.outcome is None]

    def cancel(self, why: str, only: Op | None = None) -> None:
        for operation, op in self._started.copy().items():
            if only in (None, op):
                operation.cancel(why)

    def close(self) -> None:
        if is_forked():
            return
        self.cancel("the process group was destroyed", only=Op.RECEIVE)
        closing = Operation()
        engine().muster_close(closing.number, self.group)
        try:
            closing.result()
        finally:
            # If closing was interrupted or gave up, calls may still hold memory that goes with this group.
            self.cancel("the process group was destroyed")
            for operation in self._started.copy():
                operation.wait()
            members.pop(self.group, None)
            self._sweep()

    def _sweep(self) -> None:
        for operation in self._started.copy():
            if operation.is_started and operation.wait(0):
                self._started.pop(operation, None)
        self._sweep_at = 2 * len(self._started) + 4
