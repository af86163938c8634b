import gc

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

SIZE = 3
INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8, torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def same(got, want):
    assert got.tolist() == (want.tolist() if isinstance(want, torch.Tensor) else want)


def test_every_type_and_reduction(ranks):
    arithmetic = {ReduceOp.SUM: 12, ReduceOp.PRODUCT: 42, ReduceOp.MIN: 2, ReduceOp.MAX: 7, ReduceOp.AVG: 4}
    bitwise = {ReduceOp.BAND: 2, ReduceOp.BOR: 7, ReduceOp.BXOR: 6}

    def body(rank):
        for dtype in INTEGERS + FLOATS:
            for op, want in (arithmetic | bitwise if dtype in INTEGERS else arithmetic).items():
                tensor = torch.full((5,), [2, 3, 7][rank], dtype=dtype)
                dist.all_reduce(tensor, op)
                same(tensor, [want] * 5)
        for tensor, want in [(torch.tensor([rank == 1, False]), [True, False]), (torch.tensor([1 + rank * 1j]), [3 + 3j])]:
            dist.all_reduce(tensor)
            same(tensor, want)
        small = torch.tensor([rank + 1.0]).to(torch.float8_e4m3fn)
        dist.broadcast(small, 2)
        same(small.float(), [3])

    ranks(SIZE, body)


@pytest.mark.parametrize("length", [0, 1, 100_000])
@pytest.mark.parametrize("stride", [1, 2])
def test_every_collective(ranks, length, stride):
    def tensor(value, shares=1):
        made = torch.empty(shares * length * stride)[::stride]
        return made.copy_(torch.as_tensor(value).float().repeat_interleave(length) if shares > 1 else torch.tensor(value))

    def holds(got, values):
        assert torch.equal(torch.cat(got) if isinstance(got, list) else got, torch.tensor(values).float().repeat_interleave(length))

    def body(rank):
        own = [10 * rank + other for other in range(SIZE)]
        dist.broadcast(out := tensor(rank), 1)
        holds(out, [1])
        dist.reduce(out := tensor(rank + 1), 2)
        holds(out, [6 if rank == 2 else rank + 1])
        dist.all_gather(out := [tensor(-1) for _ in own], tensor(rank))
        holds(out, [0, 1, 2])
        dist.all_gather_single(out := tensor(own, SIZE), out[rank * length : (rank + 1) * length])
        holds(out, [0, 11, 22])
        dist.gather(tensor(rank), out := [tensor(-1) for _ in own] if rank == 1 else None, 1)
        if rank == 1:
            holds(out, [0, 1, 2])
        dist.scatter(out := tensor(-1), [tensor(value) for value in own] if rank == 2 else None, 2)
        holds(out, [20 + rank])
        dist.reduce_scatter(out := tensor(-1), [tensor(value) for value in own])
        holds(out, [30 + 3 * rank])
        dist.reduce_scatter_single(out := tensor(-1), tensor(own, SIZE), ReduceOp.MAX)
        holds(out, [20 + rank])
        dist.all_to_all(out := [tensor(-1) for _ in own], [tensor(value) for value in own])
        holds(out, [rank, 10 + rank, 20 + rank])
        dist.all_to_all_single(out := tensor(own, SIZE), out)
        holds(out, [rank, 10 + rank, 20 + rank])
        sending = dist.isend(tensor(rank), (rank + 1) % SIZE)
        out = tensor(-1)
        assert dist.recv(out) == (rank - 1) % SIZE
        holds(out, [(rank - 1) % SIZE])
        sending.wait()

    ranks(SIZE, body)


def test_unequal_shares(ranks):
    def body(rank):
        dist.all_gather(out := [torch.empty(other) for other in range(SIZE)], torch.full((rank,), float(rank)))
        same(torch.cat(out), [1, 2, 2])
        dist.reduce_scatter(out := torch.empty(rank), [torch.ones(other) for other in range(SIZE)])
        same(out, [3] * rank)
        dist.all_to_all_single(out := torch.empty(SIZE * rank, 2), torch.full((3, 2), float(rank)), [rank] * SIZE, [0, 1, 2])
        same(out, [[other] * 2 for other in range(SIZE) for _ in range(rank)])
        dist.all_to_all_single(out := torch.empty(SIZE * rank), torch.ones(3), torch.full((SIZE,), rank), torch.arange(SIZE))
        same(out, [1] * SIZE * rank)
        dist.all_gather_object(objects := [None] * SIZE, "x" * rank)
        assert objects == ["", "x", "xx"]

    ranks(SIZE, body)


def test_views_change_nothing_outside_themselves(ranks):
    def body(rank):
        matrix = torch.arange(6.0).view(2, 3)
        dist.all_reduce(matrix[:, 1])
        same(matrix, [[0, 2, 2], [3, 8, 5]])
        square = torch.tensor([[1.0, 2], [3, 4]])
        dist.all_reduce(square.t() if rank else square)
        same(square, [[2, 5], [5, 8]])
        negated = torch.tensor([1j]).conj().imag
        dist.all_reduce(plain := negated if rank else torch.tensor([5.0]))
        same(plain, [4])

    ranks(2, body)


def test_contiguous_tensors_are_not_copied(ranks):
    def body(rank):
        whole = torch.ones(6)
        with torch.profiler.profile() as profile:
            dist.all_reduce(whole)
            dist.all_gather(list(whole.chunk(2)), whole.chunk(2)[rank])
        assert "aten::copy_" not in {event.name for event in profile.events()}
        with torch.profiler.profile() as profile:
            dist.all_reduce(whole[::2])
        assert "aten::copy_" in {event.name for event in profile.events()}

    ranks(2, body)


def test_half_precision_and_nan(ranks):
    def body(rank):
        dist.all_reduce(large := torch.full((3,), 60000, dtype=torch.float16), ReduceOp.AVG)
        same(large, [60000] * 3)
        for holder in range(SIZE):
            dist.all_reduce(values := torch.tensor([torch.nan if rank == holder else 1.0, rank]), ReduceOp.MAX)
            assert values[0].isnan() and values[1] == SIZE - 1

    ranks(SIZE, body)


def test_a_callback_can_wait_for_another_collective(ranks):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

    def body(rank):
        token = torch.zeros(1)
        if rank == 1:
            dist.recv(token, 0)
        future = dist.all_reduce(torch.ones(2), async_op=True).get_future().then(again).then(again)
        if rank == 0:
            assert not future.done()
            dist.send(token, 1)
        same(future.wait()[0], [8, 8])

    ranks(2, body)


def test_a_dropped_work_keeps_its_tensor_and_a_barrier_waits_for_it(ranks):
    def body(rank):
        out = torch.zeros(2 << 20)
        for _ in range(10):
            dist.all_gather_single(out[::2], torch.full((1 << 19,), rank + 1.0), async_op=True)
            gc.collect(0)
            torch.full((1 << 19,), -1.0)
        dist.barrier()
        assert out.sum() == 3 << 19

    ranks(2, body)


def test_subgroups_and_functional_collectives(ranks):
    def body(rank):
        for members in ([0, 2], [1, 2], [0, 2]):
            group = dist.new_group(members)
            if rank in members:
                same(functional.all_reduce(torch.tensor([rank]), "sum", group).wait(), [sum(members)])
                dist.all_reduce(wrapped := functional.all_reduce(torch.tensor([rank]), "sum", group), group=group)
                same(wrapped.wait(), [2 * sum(members)])
                dist.destroy_process_group(group)

    ranks(SIZE, body)


def test_a_subgroup_of_a_gloo_group(ranks):
    def body(rank):
        group = dist.new_group([1, 2], backend="muster")
        if rank:
            dist.all_reduce(tensor := torch.tensor([rank]), group=group)
            same(tensor, [3])

    ranks(SIZE, body, backend="gloo")


def test_one_store_serves_again_and_never_holds_the_secret(ranks, tmp_path, monkeypatch):
    monkeypatch.setenv("MUSTER_SECRET", secret := "a secret for the tests")

    def body(rank):
        store = dist.FileStore(str(tmp_path / "kept"), -1)
        for _ in range(2):
            dist.init_process_group("muster", store=store, rank=rank, world_size=2)
            dist.all_reduce(tensor := torch.ones(1))
            same(tensor, [2])
            dist.destroy_process_group()

    ranks(2, body, backend=None)
    stored = (tmp_path / "kept").read_bytes()
    assert b"127.0.0.1" in stored and secret.encode() not in stored


def test_a_call_keeps_memory_that_its_tensor_lets_go_of(ranks):
    def body(rank):
        tensor = torch.ones(16 << 20)  # So large that freeing it unmaps it.
        if rank == 0:
            sending = dist.isend(tensor, 1)
            tensor.data = torch.empty(0)
            dist.barrier()
            sending.wait()
        else:
            dist.barrier()
            dist.recv(tensor.zero_(), 0)
            assert tensor.all()

    ranks(2, body)
