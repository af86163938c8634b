"""The "muster" backend of torch.distributed. Importing torch registers it, and the engine is loaded at its first use."""

from typing import Any

from ._errors import AbortError, CallTimeoutError, MismatchError, MusterError, PeerLostError

__all__ = ["AbortError", "CallTimeoutError", "MismatchError", "MusterError", "PeerLostError", "register"]


def _create(options: Any, _: Any) -> Any:
    from ._group import create

    return create(options)


def register() -> None:
    """Registers the backend. Only a program that sets TORCH_DEVICE_BACKEND_AUTOLOAD=0 needs to call this."""
    import torch.distributed as dist

    if dist.is_available():
        dist.Backend.register_backend("muster", _create, extended_api=True, devices=["cpu"])
