import multiprocessing
import os
import signal
import socket
import sys
import threading
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import muster


def still_works():
    dist.all_reduce(tensor := torch.ones(1))
    assert tensor.item() == dist.get_world_size()


def test_disagreements_name_the_field(ranks):
    def body(rank):
        for tensor, op, text in [
            (torch.ones(4, dtype=[torch.int32, torch.float32][rank]), ReduceOp.SUM, "type: int32 on rank 0, float32 on rank 1"),
            (torch.ones(4), [ReduceOp.SUM, ReduceOp.MAX][rank], "reduction: sum on rank 0, max on rank 1"),
            (torch.ones(4 + rank), ReduceOp.SUM, "count: 4 on rank 0, 5 on rank 1"),
        ]:
            with pytest.raises(muster.MismatchError, match=text):
                dist.all_reduce(tensor, op)
            with pytest.raises(RuntimeError, match=text):
                dist.all_reduce(tensor, op, async_op=True).get_future().wait()
            still_works()

    ranks(2, body)


def test_a_refused_call_fails_on_every_rank(ranks):
    def body(rank):
        freed = torch.ones(3)[1:]
        freed.untyped_storage().resize_(0)
        for tensor, text in [
            (freed, "no memory of its own"),
            (torch.ones(2, device="meta"), "on meta, and this backend takes only CPU tensors"),
            (torch.ones(2).to_sparse(), "sparse"),
            (torch.ones(2).to(torch.float8_e5m2), "float8_e5m2 cannot be reduced"),
        ]:
            with pytest.raises(muster.MusterError if rank else muster.AbortError, match=text):
                dist.all_reduce(tensor if rank else torch.ones(2))
            still_works()
        with pytest.raises(muster.MusterError, match="3 rows cannot be split equally among 2 ranks"):
            dist.all_to_all_single(torch.ones(2), torch.ones(2 + rank))
        still_works()

    ranks(2, body)


def test_a_timeout_names_the_missing_rank(ranks):
    def body(rank):
        token = torch.zeros(1)
        if rank == 0:
            with pytest.raises(muster.CallTimeoutError, match="missing rank 1") as caught:
                dist.barrier(timeout=timedelta(seconds=0.2))
            assert caught.value.ranks == [1]
            dist.send(token, 1)
        else:
            receiving = dist.irecv(token, 0)
            with pytest.raises(muster.CallTimeoutError, match="the call goes on"):
                receiving.wait(timedelta(milliseconds=1))
            receiving.wait()

    ranks(2, body)


def test_a_killed_rank_is_named_and_fails_ddp(ranks):
    def body(rank):
        model = DistributedDataParallel(torch.nn.Linear(2, 2))
        dist.barrier()
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(RuntimeError, match="lost rank 1"):
            model(torch.ones(2)).sum().backward()
        with pytest.raises(muster.PeerLostError) as caught:
            dist.all_reduce(torch.ones(1))
        assert 1 in caught.value.ranks

    ranks(3, body, killed=[1])


def test_ctrl_c_interrupts_a_wait_in_which_other_threads_run(ranks):
    def body(rank):
        token = torch.zeros(1)
        if rank == 0:
            work = dist.all_reduce(torch.ones(1), async_op=True)
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                work.wait()
            dist.send(token, 1)
        else:
            dist.recv(token, 0)
            with pytest.raises(muster.AbortError, match="on rank 0.*KeyboardInterrupt"):
                dist.all_reduce(torch.ones(1))
        still_works()

    ranks(2, body)


def test_a_forked_child_cannot_call(ranks):
    def child():
        with pytest.raises(muster.MusterError, match="forked"):
            dist.barrier()

    def body(_):
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
        still_works()

    ranks(2, body)


def sockets():
    links = [os.path.realpath(f"/dev/fd/{name}") for name in os.listdir("/dev/fd")]
    return {os.path.basename(link) for link in links if "socket:" in link}


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_data_loader_workers_keep_their_own_sockets_and_none_of_the_engine(ranks, transport, tmp_path, monkeypatch):
    monkeypatch.setenv("MUSTER_TRANSPORT", transport)
    monkeypatch.setenv("MUSTER_CLOSE_TIMEOUT", "5s")

    def body(rank):
        with socket.create_server(("127.0.0.1", 0)):
            own = sockets()
            dist.init_process_group("muster", f"file://{tmp_path}/store", rank=rank, world_size=2)
            still_works()
            engine = sockets() - own
            loader = DataLoader(
                range(4), num_workers=1, persistent_workers=True, multiprocessing_context="fork", collate_fn=lambda _: sockets()
            )
            for in_worker in loader:
                assert engine and own <= in_worker and not engine & in_worker
                still_works()
            dist.destroy_process_group()

    ranks(2, body, backend=None)


def test_all_ranks_hear_why_rank_0_cannot_start(ranks, tmp_path, monkeypatch):
    monkeypatch.setenv("MUSTER_SECRET", "short")

    def body(rank):
        with pytest.raises(muster.MusterError, match="the secret has 5 characters"):
            dist.init_process_group("muster", store=dist.FileStore(str(tmp_path / "kept"), -1), rank=rank, world_size=2)

    ranks(2, body, backend=None)


def test_a_call_that_fails_on_one_rank_takes_all_its_turns(ranks):
    def body(rank):
        one = torch.ones(1)
        for call in [
            lambda: dist.all_reduce_coalesced([one.clone(), one.to("meta" if rank else "cpu"), one.clone()]),
            lambda: dist.all_gather_coalesced([[one.clone(), one.clone()] for _ in range(2 + rank)], [one, one]),
            lambda: dist.all_reduce(one.expand(1 << 60) if rank else one),  # Its copy cannot be allocated.
            lambda: dist.all_to_all_single(torch.ones(2), torch.ones(2), [1, 1], [1.0, 1.0] if rank else [1, 1]),
        ]:
            with pytest.raises((RuntimeError, TypeError) if rank else muster.AbortError):
                call()
            still_works()

    ranks(2, body)


def test_an_uncaught_exception_does_not_wait_for_unfinished_calls(ranks):
    def body(rank):
        if rank == 0:
            future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
            sys.last_value = ValueError()  # A forked rank does not end through the interpreter, which sets this.
            sys.modules["muster._group"]._leave()
            with pytest.raises(RuntimeError, match="ending with ValueError"):
                future.wait()
        else:
            with pytest.raises(muster.PeerLostError):
                dist.recv(torch.ones(1), 0)

    ranks(2, body)


def test_an_interrupted_shutdown_leaves_no_call_running(ranks):
    def body(rank):
        group = dist.new_group([0, 1])
        if rank == 0:
            work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                dist.destroy_process_group(group)
            assert work.is_completed()
        still_works()

    ranks(2, body)
