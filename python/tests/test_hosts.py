import os
import subprocess

import pytest
import torch
import torch.distributed as dist

import muster

pytestmark = pytest.mark.skipif(not os.environ.get("MUSTER_TEST_NAMESPACES"), reason="needs root, and MUSTER_TEST_NAMESPACES=1")


@pytest.fixture
def hosts():
    """Two network namespaces, joined to each other and to nothing else."""
    names = [f"muster-torch-{os.getpid()}-{i}" for i in (0, 1)]
    lines = [f"netns add {name}" for name in names] + [f"link add wire netns {names[0]} type veth peer wire netns {names[1]}"]
    for i, name in enumerate(names):
        lines += [f"-n {name} addr add 10.9.0.{i + 1}/24 dev wire", f"-n {name} link set wire up", f"-n {name} link set lo up"]
    try:
        for line in lines:
            subprocess.run(["ip", *line.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


def join(hosts, rank):
    with open(f"/run/netns/{hosts[rank // 2]}") as namespace:
        os.setns(namespace, os.CLONE_NEWNET)
    dist.init_process_group("muster", "tcp://10.9.0.1:29500", rank=rank, world_size=4)


def test_ranks_on_two_hosts_find_each_other_through_the_store(ranks, hosts, monkeypatch):
    monkeypatch.setenv("MUSTER_SECRET", "a secret for the tests")

    def body(rank):
        join(hosts, rank)
        dist.all_reduce(tensor := torch.full((300_000,), float(rank)))
        assert tensor.eq(6).all()

    ranks(4, body, backend=None)


def test_two_hosts_need_a_secret(ranks, hosts):
    def body(rank):
        with pytest.raises(muster.MusterError, match="needs a secret"):
            join(hosts, rank)

    ranks(4, body, backend=None)
