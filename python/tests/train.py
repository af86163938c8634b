"""Run by torchrun. Trains under DDP and FSDP2, on muster and on gloo, and compares the losses."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel


def ddp(model, group):
    return DistributedDataParallel(model, process_group=group, bucket_cap_mb=0.05)


def fsdp2(model, group):
    mesh = group and DeviceMesh.from_group(group, "cpu")
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
    return model


def losses(wrap, group):
    torch.manual_seed(0)
    model = wrap(nn.Sequential(nn.Linear(16, 301), nn.Tanh(), nn.Linear(301, 301), nn.Tanh(), nn.Linear(301, 1)), group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    torch.manual_seed(1 + dist.get_rank())
    history = []
    for _ in range(30):
        inputs = torch.randn(32, 16)
        loss = nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.append(loss.item())
    return torch.tensor(history)


dist.init_process_group("muster")
gloo = dist.new_group(backend="gloo")
for wrap in (ddp, fsdp2):
    got, want = losses(wrap, None), losses(wrap, gloo)
    torch.testing.assert_close(got, want, rtol=1e-4, atol=0)
    assert got[-1] < got[0] / 10
    if dist.get_rank() == 0:
        print(f"{wrap.__name__}: {got[0]:.6f} to {got[-1]:.6f}, and on gloo {want[-1]:.6f}")
dist.destroy_process_group()
