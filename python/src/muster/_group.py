"""The process group: each of PyTorch's calls, as calls of the engine's."""

import atexit
import contextlib
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ._calls import Call, Calls, Op
from ._engine import Operation, engine, int_array, is_forked
from ._rendezvous import join
from ._work import Work, completers

Tensors = list[Tensor]

_open: list["Group"] = []


def create(options: Any) -> "Group":
    ranks, timeout = options.global_ranks_in_group, options.timeout.total_seconds()
    if ranks and isinstance(dist.group.WORLD, Group):
        forming = Operation()
        engine().muster_subgroup(forming.number, dist.group.WORLD.calls.group, int_array(ranks), len(ranks), timeout)
        forming.result()
        number = forming.number
    else:
        number = join(options.store, options.group_rank, options.group_size, timeout)
    return Group(number, options.group_rank, options.group_size, timeout)


@atexit.register
def _leave() -> None:
    if is_forked():
        return
    # Every group must end, even if one cannot close: the interpreter is about to free its tensors.
    with contextlib.ExitStack() as steps:
        steps.callback(completers.join)
        for group in _open:
            steps.callback(group.shutdown)
            # After an uncaught exception, closing would wait for calls that peers may never make.
            if (error := getattr(sys, "last_value", None)) is not None:
                group.calls.cancel(f"the process is ending with {type(error).__name__}")


def _listed(tensors: Tensor | Tensors) -> Tensors:
    return [tensors] if isinstance(tensors, Tensor) else tensors


def _flat(lists: list[Tensors]) -> Tensors:
    return [tensor for tensors in lists for tensor in tensors]


def _reduction(opts: Any) -> Any:
    op = getattr(opts, "reduceOp", dist.ReduceOp.SUM if opts is None else opts)
    return op if type(op) is dist.ReduceOp else dist.ReduceOp(op)


class Group(dist.ProcessGroup):
    """PyTorch fixes the methods' names. It passes one tensor, or one list, inside a list."""

    def __init__(self, number: int, rank: int, size: int, timeout: float) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg, arg-type]  # The stub lacks the form for subclasses.
        self.calls = Calls(number)
        self._rank, self._size, self._timeout = rank, size, timeout
        self._name = self._description = ""
        _open.append(self)

    def _run(self, calls: list[Call], outputs: Tensors, opts: Any) -> Work:
        return Work(self.calls.start_all(calls, self._seconds(opts)), outputs, calls[0].peer if calls else -1)

    def _seconds(self, opts: Any) -> float:
        seconds: float = opts.timeout.total_seconds() if hasattr(opts, "timeout") else 0
        return seconds if seconds > 0 else self._timeout

    def _counts(self, op: Op, shares: Sequence[Tensor]) -> list[int]:
        if len(shares) != self._size:
            raise self.calls.refuse(Call(op), f"the list has {len(shares)} tensors, and the group has {self._size} ranks")
        return [share.numel() for share in shares]

    def _uneven(self, op: Op, shares: Sequence[Tensor]) -> list[int] | None:
        counts = self._counts(op, shares)
        return counts if len(set(counts)) > 1 else None

    def _equal(self, op: Op, shares: Tensors) -> Tensors:
        if shares and (counts := self._uneven(op, shares)):
            raise self.calls.refuse(Call(op), f"the tensors have {counts} elements, and must all have the same")
        return shares

    def _split(self, tensor: Tensor, rows: list[int]) -> list[int]:
        total = len(tensor) if tensor.dim() else 1
        rows = list(rows)  # It may be an array or a tensor, which has no truth value.
        parts = rows or [total // self._size] * self._size
        if len(parts) != self._size or sum(parts) != total:
            why = f"{total} rows cannot be split {f'as {rows}' if rows else 'equally'} among {self._size} ranks"
            raise self.calls.refuse(Call(Op.ALL_TO_ALL), why)
        return [part * (tensor.numel() // max(total, 1)) for part in parts]

    def barrier(self, opts: Any = None) -> Work:
        earlier = self.calls.collectives_in_flight()
        return Work([self.calls.start(Call(Op.BARRIER), self._seconds(opts)), *earlier], [])

    def broadcast(self, tensors: Tensor | Tensors, opts: Any = 0) -> Work:
        tensors, root = _listed(tensors), getattr(opts, "rootRank", opts)
        calls = [Call(Op.BROADCAST, src=[t], peer=root) if root == self._rank else Call(Op.BROADCAST, [t], peer=root) for t in tensors]
        return self._run(calls, tensors, opts)

    def allreduce(self, tensors: Tensor | Tensors, opts: Any = None) -> Work:
        tensors, reduction = _listed(tensors), _reduction(opts)
        return self._run([Call(Op.ALL_REDUCE, both := [tensor], both, reduction) for tensor in tensors], tensors, opts)

    allreduce_coalesced = allreduce

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        dst = tensors if opts.rootRank == self._rank else []
        return self._run([Call(Op.REDUCE, dst, tensors, _reduction(opts), opts.rootRank)], tensors, opts)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        return self._run(
            [Call(Op.ALL_GATHER, dst, [src], counts=self._uneven(Op.ALL_GATHER, dst)) for dst, src in pairs], _flat(outputs), opts
        )

    def allgather_coalesced(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        if (lengths := [len(tensors) for tensors in outputs]) != [len(inputs)] * self._size:
            why = f"the output lists have {lengths} tensors, and there must be {self._size} lists of {len(inputs)}"
            raise self.calls.refuse(Call(Op.ALL_GATHER), why, turns=len(inputs))
        return self.allgather([list(by_rank) for by_rank in zip(*outputs, strict=True)], inputs, opts)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self._run([Call(Op.ALL_GATHER, [output], [input])], [output], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._run([Call(Op.ALL_GATHER, [dst], [src]) for dst, src in zip(outputs, inputs, strict=True)], outputs, opts)

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any) -> Work:
        dst = self._equal(Op.GATHER, _flat(outputs))
        return self._run([Call(Op.GATHER, dst, inputs, peer=opts.rootRank)], dst, opts)

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any) -> Work:
        return self._run([Call(Op.SCATTER, outputs, self._equal(Op.SCATTER, _flat(inputs)), peer=opts.rootRank)], outputs, opts)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        op, pairs = Op.REDUCE_SCATTER, zip(outputs, inputs, strict=True)
        return self._run([Call(op, [dst], src, _reduction(opts), counts=self._uneven(op, src)) for dst, src in pairs], outputs, opts)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self._run([Call(Op.REDUCE_SCATTER, [output], [input], _reduction(opts))], [output], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        return self._run([Call(Op.REDUCE_SCATTER, [dst], [src], _reduction(opts)) for dst, src in pairs], outputs, opts)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        sent, received = self._counts(Op.ALL_TO_ALL, inputs), self._counts(Op.ALL_TO_ALL, outputs)
        return self._run([Call(Op.ALL_TO_ALL, outputs, inputs, counts=sent, recv_counts=received)], outputs, opts)

    def all_to_all_single(self, output: Tensor, input: Tensor, output_rows: list[int], input_rows: list[int], opts: Any = None) -> Work:
        sent, received = self._split(input, input_rows), self._split(output, output_rows)
        return self._run([Call(Op.ALL_TO_ALL, [output], [input], counts=sent, recv_counts=received)], [output], opts)

    def send(self, tensors: Tensors, peer: int, tag: int) -> Work:
        return self._run([Call(Op.SEND, src=tensors, peer=peer, tag=tag)], tensors, None)

    def recv(self, tensors: Tensors, peer: int, tag: int) -> Work:
        return self._run([Call(Op.RECEIVE, tensors, peer=peer, tag=tag)], tensors, None)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, -1, tag)

    def shutdown(self) -> None:
        if self in _open:
            _open.remove(self)
            self.calls.close()

    def abort(self) -> None:
        self.calls.cancel("the process group was aborted")
        self.shutdown()

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout.total_seconds()

    def getBackendName(self) -> str:
        return "muster"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]
