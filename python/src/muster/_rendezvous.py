"""Finding the other ranks through PyTorch's store. It is open to anyone, so it carries addresses and never the secret."""

import contextlib
import ipaddress
import json
import os
import socket
from datetime import timedelta
from pathlib import Path

from torch._C._distributed_c10d import PrefixStore, Store, TCPStore

from ._engine import Operation, engine, members, take_text
from ._errors import MusterError


def _host() -> str:
    """Is equal for processes that share a loopback interface."""
    if not Path("/proc/self/ns/net").exists():
        return socket.gethostname()
    return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/net")


def _toward(host: str) -> str | None:
    """The local address that reaches a host, unless that is loopback. Connecting a UDP socket sends nothing."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(address)
            local: str = probe.getsockname()[0]
    except OSError:
        return None
    return None if ipaddress.ip_address(local).is_loopback else local


def _store_host(store: Store) -> str:
    while isinstance(store, PrefixStore):
        store = store.underlying_store
    return store.host if isinstance(store, TCPStore) else os.environ.get("MASTER_ADDR", socket.gethostname())


def _seed_address(places: list[dict[str, str]]) -> str:
    """Where rank 0 listens, for all the ranks to reach it."""
    remote = [place for place in places if place["host"] != places[0]["host"]]
    if not remote:
        return ":0"
    for ip in [*(_toward(place["ip"]) for place in remote if place["ip"]), places[0]["ip"]]:
        if ip:
            return f"[{ip}]:0" if ":" in ip else f"{ip}:0"
    raise MusterError("muster: rank 0 cannot tell which of its addresses the other hosts reach; give it MUSTER_LISTEN=address:0")


def join(store: Store, rank: int, size: int, timeout: float) -> int:
    """Returns the number of the group."""
    # A store outlives restarts and earlier groups of the same name.
    attempt = f"muster/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"
    keys = PrefixStore(f"{attempt}/{store.add(f'{attempt}/joins/{rank}', 1)}", store)
    keys.set(str(rank), json.dumps({"host": _host(), "ip": _toward(_store_host(store))}))
    settings = {name: value for name, value in os.environ.items() if name.startswith("MUSTER_") or name in ("HOME", "XDG_CONFIG_HOME")}
    engine().muster_configure(json.dumps(settings).encode())
    joining, listen = Operation(), os.environ.get("MUSTER_LISTEN", "").strip()
    if rank == 0:
        try:
            places = [json.loads(keys.get(str(other))) for other in range(size)]
            engine().muster_join(joining.number, rank, size, b"", (listen or _seed_address(places)).encode(), timeout)
            if not (address := take_text(engine().muster_address(joining.number))):
                joining.result()
        except MusterError as error:
            keys.set("seed", json.dumps({"error": str(error)}))
            with contextlib.suppress(RuntimeError):  # The store may end with this process.
                keys.wait([f"told/{other}" for other in range(1, size)], timedelta(seconds=5))
            raise
        keys.set("seed", json.dumps({"address": address}))
    else:
        seed = json.loads(keys.get("seed"))
        if "error" in seed:
            keys.set(f"told/{rank}", "")
            raise MusterError(f"muster: rank 0 could not start: {seed['error']!r}", [0])
        engine().muster_join(joining.number, rank, size, seed["address"].encode(), listen.encode(), timeout)
    addresses = joining.result()["addresses"]
    members[joining.number] = addresses[rank], addresses
    return joining.number
