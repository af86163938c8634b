import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def torchrun(size, *program):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(size), "--rdzv-backend", "c10d"]
    command += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1", *program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("size", [2, 4])
def test_ddp_and_fsdp2_reach_the_loss_that_they_do_on_gloo(size):
    printed = torchrun(size, HERE / "train.py")
    assert "ddp:" in printed and "fsdp2:" in printed


def test_the_example_runs():
    assert "muster: loss" in torchrun(2, HERE.parent / "examples/ddp.py", "--width", "32", "--steps", "5")
