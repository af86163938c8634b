import multiprocessing
import signal
import sys
import traceback
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist


@pytest.fixture
def ranks(tmp_path):
    """Runs a function on forked ranks. This process never starts the engine, so its children can."""

    def main(body, rank, size, backend):
        try:
            torch.set_num_threads(1)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if backend:
                dist.init_process_group(backend, f"file://{tmp_path}/store", rank=rank, world_size=size, timeout=timedelta(seconds=30))
            body(rank)
            if dist.is_initialized():
                dist.destroy_process_group()
        except BaseException:  # noqa: BLE001
            (tmp_path / f"{rank}.error").write_text(f"rank {rank}: {traceback.format_exc()}")
            sys.exit(1)

    def run(size, body, killed=(), backend="muster"):
        processes = [multiprocessing.get_context("fork").Process(target=main, args=(body, rank, size, backend)) for rank in range(size)]
        for process in processes:
            process.start()
        for process in processes:
            process.join(45)
            process.kill()
        errors = "\n".join(path.read_text() for path in sorted(tmp_path.glob("*.error")))
        assert [process.exitcode for process in processes] == [-signal.SIGKILL * (rank in killed) for rank in range(size)], errors

    return run
