"""Tensors as the engine takes them: one run of elements in host memory."""

from collections.abc import Sequence

import torch
from torch import Tensor

# The engine's numbers for its types.
TYPES = {
    dtype: number
    for number, dtype in enumerate(
        [torch.bool, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8, torch.uint16, torch.uint32, torch.uint64]
        + [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128],
        start=1,
    )
}
_UNSIGNED = {1: torch.uint8, 2: torch.uint16, 4: torch.uint32, 8: torch.uint64}


class Refusal(Exception):
    """Says why a call cannot be made."""


def _plain(tensor: Tensor) -> Tensor:
    """A functional collective's result only wraps its tensor, which it gives up once it is waited for."""
    return tensor.trigger_wait() if hasattr(tensor, "trigger_wait") else tensor


def type_of(tensors: Sequence[Tensor], reduces: bool) -> int:
    """Checks a call's tensors. A type that the engine lacks can still be moved, as integers."""
    dtype = tensors[0].dtype if tensors else torch.uint8
    for tensor in map(_plain, tensors):
        if not tensor.is_cpu:
            raise Refusal(f"a tensor is on {tensor.device}, and this backend takes only CPU tensors")
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
            raise Refusal("a tensor is sparse, quantized or nested, and this backend takes only plain ones")
        if tensor.dtype != dtype:
            raise Refusal(f"the tensors are of both {dtype} and {tensor.dtype}")
        # A view of a storage that has been freed points at its offset from null.
        if tensor.data_ptr() <= tensor.storage_offset() * dtype.itemsize and tensor.numel():
            raise Refusal(f"a {type(tensor).__name__} has no memory of its own")
    if dtype in TYPES:
        return TYPES[dtype]
    if reduces:
        raise Refusal(f"{dtype} cannot be reduced")
    return TYPES[_UNSIGNED[dtype.itemsize]]


def _lie_in_a_row(tensors: Sequence[Tensor]) -> bool:
    end = None
    for tensor in tensors:
        if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg() or end not in (None, tensor.data_ptr()):
            return False
        end = tensor.data_ptr() + tensor.nbytes
    return True


class Buffer:
    """Some tensors, one after another. They are used where they lie if they can be, and otherwise through a copy."""

    def __init__(self, tensors: Sequence[Tensor], read: bool) -> None:
        self._tensors = [_plain(tensor) for tensor in tensors if tensor.numel()]
        self.length = sum(map(Tensor.numel, self._tensors))
        self._copy = None
        if _lie_in_a_row(self._tensors):
            # A tensor alone does not keep its memory: `tensor.data = other` lets go of it.
            self._storages = [tensor.untyped_storage() for tensor in self._tensors]
            self.address = self._tensors[0].data_ptr() if self._tensors else None
            return
        with torch.inference_mode():
            self._copy = torch.empty(self.length, dtype=self._tensors[0].dtype, device="cpu")
            self.address = self._copy.data_ptr()
            for tensor, part in self._parts() if read else ():
                part.copy_(tensor)

    def write_back(self) -> None:
        if self._copy is not None:
            with torch.inference_mode():
                for tensor, part in self._parts():
                    tensor.copy_(part)

    def _parts(self) -> list[tuple[Tensor, Tensor]]:
        assert self._copy is not None
        parts = torch.split(self._copy, [tensor.numel() for tensor in self._tensors])
        return [(tensor, part.view(tensor.shape)) for tensor, part in zip(self._tensors, parts, strict=True)]
