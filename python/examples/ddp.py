"""Trains a small network with DistributedDataParallel, and prints its loss and the time of a step.

torchrun --nproc-per-node 4 python/examples/ddp.py muster
"""

import argparse
import statistics
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("backend", nargs="?", default="muster")
parser.add_argument("--width", type=int, default=1024)
parser.add_argument("--steps", type=int, default=100)
args = parser.parse_args()

dist.init_process_group(args.backend)

torch.manual_seed(0)
teacher = nn.Linear(64, 1)
model = DistributedDataParallel(
    nn.Sequential(nn.Linear(64, args.width), nn.ReLU(), nn.Linear(args.width, args.width), nn.ReLU(), nn.Linear(args.width, 1))
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

torch.manual_seed(1 + dist.get_rank())
times = []
for _ in range(args.steps):
    start = time.perf_counter()
    inputs = torch.randn(32, 64)
    loss = nn.functional.mse_loss(model(inputs), teacher(inputs).detach())
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
    times.append(time.perf_counter() - start)

if dist.get_rank() == 0:
    print(f"{args.backend}: loss {loss.item():.6f} after {args.steps} steps of {statistics.median(times) * 1e3:.2f} ms")
dist.destroy_process_group()
