"""Times PyTorch's _StoreCollectives over a TCPStore on loopback, as main.go times Muster's."""

import argparse
import multiprocessing
import socket
import statistics
import time
from collections.abc import Callable

import torch.distributed as dist

RANKS = 4
ROOT = 0
BATCHES = 5
VALUE = "v" * 64


def measure(rank: int, port: int, listener: socket.socket | None, calls: int) -> None:
    """Runs one rank. The one with the listener hosts the store."""
    store = dist.TCPStore(
        "127.0.0.1",
        port,
        RANKS,
        is_master=listener is not None,
        master_listen_fd=listener.detach() if listener else None,
    )
    c = dist._StoreCollectives(store, rank, RANKS)
    root = rank == ROOT
    values = [VALUE] * RANKS
    cases: dict[str, Callable[[str], object]] = {
        "barrier": c.barrier,
        "broadcast": lambda key: c.broadcast_send(key, VALUE) if root else c.broadcast_recv(key),
        "gather": lambda key: c.gather_recv(key, VALUE) if root else c.gather_send(key, VALUE),
        "scatter": lambda key: c.scatter_send(key, values) if root else c.scatter_recv(key),
        "all-gather": lambda key: c.all_gather(key, VALUE),
        "all-sum": lambda key: c.all_sum(key, 1),
    }
    for name, call in cases.items():
        seconds = []
        for batch in range(1 + BATCHES):
            c.barrier(f"start-{name}-{batch}")
            start = time.perf_counter()
            for i in range(calls):
                call(f"{name}-{batch}-{i}")
            elapsed = time.perf_counter() - start
            seconds.append(max(map(float, c.all_gather(f"time-{name}-{batch}", str(elapsed)))))
        if root:
            # The first batch only warms up.
            print(f"{name:<10} {statistics.median(seconds[1:]) / calls * 1e6:8.1f} us", flush=True)

    # The store goes with its host, which must therefore leave last.
    if root:
        store.wait([f"left-{other}" for other in range(RANKS) if other != ROOT])
    else:
        store.set(f"left-{rank}", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1000, help="calls in each batch")
    calls = parser.parse_args().calls
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    spawn = multiprocessing.get_context("spawn")
    others = [
        spawn.Process(target=measure, args=(rank, port, None, calls), daemon=True)
        for rank in range(RANKS)
        if rank != ROOT
    ]
    for process in others:
        process.start()
    measure(ROOT, port, listener, calls)
    for process in others:
        process.join()


if __name__ == "__main__":
    main()
