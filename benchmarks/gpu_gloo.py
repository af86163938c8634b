"""One rank of timing torch.distributed's gloo backend, by the method of `muster bench`.

Usage: muster run -n RANKS -- python gpu_gloo.py cuda|cpu STORE OP BYTES...
Rank 0 prints a JSON object for each size.
"""

import json
import os
import statistics
import sys
import time

import torch
import torch.distributed as dist

BATCHES = 5
BATCH_SECONDS = 0.01
PERIOD = 251


class Trial:
    """One collective on float32 data of one size."""

    def __init__(self, op: str, count: int, device: torch.device) -> None:
        self.op, self.count, self.device = op, count, device
        self.fresh = self.sum_of_inputs([dist.get_rank()])
        self.data = self.fresh.clone()

    def sum_of_inputs(self, ranks: list[int]) -> torch.Tensor:
        period = [float(sum((i + rank) % PERIOD for rank in ranks)) for i in range(PERIOD)]
        return torch.tensor(period, device=self.device).repeat(self.count // PERIOD + 1)[: self.count]

    def finish(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def batch(self, calls: int) -> float:
        """Seconds per call on the slowest rank, until the output is on the device."""
        spent = 0.0
        for _ in range(calls):
            self.data.copy_(self.fresh)
            self.finish()
            dist.barrier()
            start = time.perf_counter()
            if self.op == "allreduce":
                dist.all_reduce(self.data)
            else:
                dist.broadcast(self.data, 0)
            self.finish()
            spent += time.perf_counter() - start
        return across(spent / calls, dist.ReduceOp.MAX)

    def wrong(self) -> int:
        want = self.sum_of_inputs(list(range(dist.get_world_size() if self.op == "allreduce" else 1)))
        return int(across(float(torch.count_nonzero(self.data != want)), dist.ReduceOp.SUM))


def across(value: float, op: dist.ReduceOp.RedOpType) -> float:
    values = torch.tensor(value, dtype=torch.float64)
    dist.all_reduce(values, op)
    return float(values)


def main() -> None:
    kind, store, op, *sizes = sys.argv[1:]
    rank, ranks = int(os.environ["MUSTER_RANK"]), int(os.environ["MUSTER_SIZE"])
    device = torch.device("cpu")
    if kind == "cuda":
        if not torch.cuda.is_available():
            sys.exit(f"PyTorch {torch.__version__} sees no GPU; name a CUDA build with --python")
        device = torch.device("cuda", rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
    for size in map(int, sizes):
        trial = Trial(op, size // 4, device)
        trial.batch(2)
        calls = 1 + int(BATCH_SECONDS / (trial.batch(2) + 1e-5))
        seconds = statistics.median(trial.batch(calls) for _ in range(BATCHES))
        row = {"bytes": size, "time_us": seconds * 1e6, "wrong": trial.wrong()}
        if rank == 0:
            print(json.dumps(row), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
