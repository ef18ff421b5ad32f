"""A launch as an operation of PyTorch's, in place on the tensors that the kernel writes.

A written view is treated through its base, so that several views of one tensor share a shadow as
they share memory. The derivative needs the values that the kernel read. They are copied only when
this launch, or a later one that autograd records, is about to write to their storage."""

import weakref
from typing import Any

import torch
from torch import Tensor

import _cuvee

from ._arguments import COLUMN_MAJOR, ROW_MAJOR
from ._plan import Plan

_ALIGNMENT = 256

_readers: weakref.WeakKeyDictionary[Any, weakref.WeakSet["_Read"]] = weakref.WeakKeyDictionary()


class _Read:
    """What one launch reads in one storage."""

    def __init__(self, call: _cuvee.Call, storage: Any) -> None:
        self.call = call
        self.storage = storage
        self.leaves: list[int] = []
        self.write_only: list[int] = []
        self.versions: list[tuple[Any, int, int]] = []

    def watch(self, leaf: int, tensor: Tensor) -> None:
        self.leaves.append(leaf)
        self.versions.append((tensor.detach(), tensor._version, leaf))

    def stale_leaf(self) -> int | None:
        return next(
            (leaf for seen, version, leaf in self.versions if seen._version != version), None
        )

    def preserve(self) -> dict[int, int]:
        """Makes the copy, and returns how far each leaf must move to be in it."""
        if self.stale_leaf() is not None:
            return {}
        spans = {leaf: self.call.array(leaf)._span for leaf in self.leaves + self.write_only}
        start = min(spans[leaf][0] for leaf in self.leaves)
        end = max(spans[leaf][1] for leaf in self.leaves)
        moving = set(self.leaves)
        # The kernel may read through one argument what it wrote through another.
        while (
            more := {n for n, (low, high) in spans.items() if low < end and start < high} - moving
        ):
            moving |= more
            start = min(start, *(spans[leaf][0] for leaf in more))
            end = max(end, *(spans[leaf][1] for leaf in more))
        origin = self.storage.data_ptr()
        start -= (start - origin) % _ALIGNMENT
        self.storage = self.storage[start - origin : end - origin].clone()
        self.versions = []
        return dict.fromkeys(moving, self.storage.data_ptr() - start)


def _base_of(tensor: Tensor) -> Tensor:
    base = tensor._base
    return tensor if base is None or (tensor.is_leaf and tensor.requires_grad) else base


def _is_real(tensor: Tensor) -> bool:
    return bool(tensor.dtype.is_floating_point or tensor.dtype.is_complex)


class _Record:
    def __init__(self, call: _cuvee.Call) -> None:
        self.call = call
        self.plan: Plan = call.plan
        self.inputs: list[Tensor] = []  # The written ones come first.
        self.written_count = 0
        self.offsets: list[tuple[int, int, int]] = []  # A leaf, its input, and its place in that.
        self.reads: dict[Any, _Read] = {}
        self.overwritten: list[Any] = []
        self.textures: list[tuple[Any, int]] = []

    def _place_of(self, tensor: Tensor) -> int | None:
        return next((n for n, known in enumerate(self.inputs) if known is tensor), None)

    def _pair(self, leaf: int, tensor: Tensor, owner: Tensor) -> None:
        index = self._place_of(owner)
        if index is None:
            index = len(self.inputs)
            self.inputs.append(owner)
        offset = 0 if tensor is owner else tensor.data_ptr() - owner.data_ptr()
        self.offsets.append((leaf, index, offset))

    def gather(self) -> None:
        call, plan, objects = self.call, self.plan, self.call.objects
        tensors = [
            (leaf, objects[leaf], read, written)
            for leaf, (read, written) in plan.uses.items()
            if isinstance(objects[leaf], Tensor)
        ]
        for leaf, tensor, _, written in tensors:
            if written and _is_real(tensor):
                base = _base_of(tensor)
                if base.requires_grad and base.is_leaf:
                    raise RuntimeError(
                        f"{plan.memory[leaf].place.subject} is a leaf tensor that requires a gradient,"
                        " or a view of one, and the kernel writes to it in place"
                    )
                self._pair(leaf, tensor, base)
        self.written_count = len(self.inputs)

        for leaf, tensor, read, written in tensors:
            if read and not written:
                base = _base_of(tensor)
                if any(base is known for known in self.inputs[: self.written_count]):
                    self._pair(leaf, tensor, base)
                elif tensor.requires_grad:
                    if not plan.memory[leaf].data.flags & (ROW_MAJOR | COLUMN_MAJOR):
                        tensor = tensor.contiguous()  # Its elements might share memory.
                        call.replace(leaf, tensor)
                    self._pair(leaf, tensor, tensor)
            storage = tensor.untyped_storage()
            use = self.reads.get(storage) or self.reads.setdefault(storage, _Read(call, storage))
            if read and tensor.numel():
                use.watch(leaf, tensor)
            elif written:
                use.write_only.append(leaf)
            if written:
                self.overwritten.append(storage)
        if len(tensors) < len(objects):
            self._gather_others(objects)

    def _gather_others(self, objects: list[Any]) -> None:
        """Tensors that stand for scalars, and textures that were made of tensors."""
        for leaf, value in enumerate(objects):
            if leaf in self.plan.uses or not hasattr(value, "requires_grad"):
                continue
            if not isinstance(value, Tensor):
                self.textures.append((value, value.version))
            elif value.requires_grad and leaf not in self.plan.reals:
                raise TypeError("a scalar has a gradient only as a float or double parameter")
            else:
                self.call.replace(leaf, value.item())
            if value.requires_grad:
                self.offsets.append((leaf, len(self.inputs), 0))
                self.inputs.append(value if isinstance(value, Tensor) else value.source)

    def forward(self) -> None:
        for storage, use in self.reads.items():
            if use.leaves:
                _readers.setdefault(storage, weakref.WeakSet()).add(use)
        moves = [
            (use.call, use.preserve())
            for storage in self.overwritten
            for use in _readers.pop(storage, ())
        ]
        try:
            self.plan.run(self.call)
        finally:
            for call, distances in moves:
                for leaf, distance in distances.items():
                    call.move(leaf, distance)

        # A reference to a tensor, whose history is about to hold this record, would never be freed.
        objects = self.call.objects
        for leaf in self.plan.uses:
            if isinstance(objects[leaf], Tensor):
                self.call.let_go(leaf)
        self.layouts = [
            (each.shape, each.stride(), each.dtype, each.device) for each in self.inputs
        ]
        self.inputs = []

    def backward(self, gradients: tuple[Tensor, ...]) -> list[Tensor]:
        for use in self.reads.values():
            if (leaf := use.stale_leaf()) is not None:
                raise RuntimeError(
                    f"{self.plan.memory[leaf].place.subject} is needed for the gradient, and has"
                    " been modified by an inplace operation since the launch"
                )
        if any(texture.version != version for texture, version in self.textures):
            raise RuntimeError("a texture is needed for the gradient, and has been updated")
        device = gradients[0].device
        shadows: list[Any] = [None] * len(self.layouts)
        twins: dict[int, object] = {}
        converted = []
        for leaf, index, offset in self.offsets:
            shape, strides, dtype, _ = self.layouts[index]
            if leaf not in self.plan.uses:
                is_double = self.plan.reals.get(leaf) == "f8"
                dtype = torch.float64 if is_double else torch.float32
                shadows[index] = torch.zeros(shape, dtype=dtype, device=device)
                converted.append(index)
            elif shadows[index] is None:
                shadow = torch.empty_strided(shape, strides, dtype=dtype, device=device)
                is_written = index < self.written_count
                shadows[index] = shadow.copy_(gradients[index]) if is_written else shadow.zero_()
            twins[leaf] = shadows[index].data_ptr() + offset
        self.plan.differentiate(self.call, twins, False)
        for index in converted:
            _, _, dtype, home = self.layouts[index]
            shadows[index] = shadows[index].to(home, dtype)
        return shadows


def _backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    return None, *context.record.backward(gradients)


_backward_once = torch.autograd.function.once_differentiable(_backward)


class CuveeLaunch(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, record: _Record, *inputs: Tensor) -> tuple[Tensor, ...]:
        context.record = record
        record.forward()
        written = inputs[: record.written_count]
        context.mark_dirty(*written)
        return written

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return (_backward_once if torch.is_grad_enabled() else _backward)(context, *gradients)


def launch(call: _cuvee.Call) -> None:
    call.plan.refuse_stray_arrays()
    call.keep_order()
    record = _Record(call)
    record.gather()
    if record.written_count:
        CuveeLaunch.apply(record, *record.inputs)
    else:
        call.plan.run(call)
