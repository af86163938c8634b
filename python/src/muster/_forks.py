"""A forked child holds copies of the engine's sockets. Peers would then see neither this rank's leave nor its death."""

import contextlib
import os
import socket
from collections.abc import Iterable
from typing import Any

_LOCAL_PREFIX = b"\0muster/"


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _ends(descriptor: int) -> list[Any]:
    """The local and remote names of a socket, as far as it has them."""
    ends = []
    # socket() would make a descriptor non-blocking, for the parent too, if the program has set a default timeout.
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(None)
    with contextlib.suppress(OSError):
        probe = socket.socket(fileno=descriptor)
        try:
            ends.append(probe.getsockname())
            ends.append(probe.getpeername())
        finally:
            probe.detach()
    socket.setdefaulttimeout(timeout)
    return ends


def close_engine_sockets(groups: Iterable[tuple[str, list[str]]]) -> None:
    """Runs in the child, where Go must not. `groups` has, for each, this member's address and those of all."""
    own_ports = {_split(own)[1] for own, _ in groups}
    peers = {_split(address) for _, addresses in groups for address in addresses}
    for descriptor in map(int, os.listdir("/dev/fd")):
        match _ends(descriptor):
            case [tuple(local), *remote]:
                is_ours = local[1] in own_ports or any(end[:2] in peers for end in remote)
            case ends:
                is_ours = any(isinstance(end, bytes) and end.startswith(_LOCAL_PREFIX) for end in ends)
        if is_ours:
            os.close(descriptor)
