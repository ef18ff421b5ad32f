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
_FEW = 16
_READERS = "_cuvee_readers"  # An attribute of a storage: the records that still need its values.


def _base_of(tensor: Tensor) -> Tensor:
    base = tensor._base
    return tensor if base is None or (tensor.is_leaf and tensor.requires_grad) else base


def _note_reader(storage: Any, record: "_Record") -> None:
    readers = vars(storage).setdefault(_READERS, [])
    if len(readers) >= _FEW and len(readers).bit_count() == 1:
        readers[:] = [each for each in readers if each()]
    readers.append(weakref.ref(record))


class _Record:
    """It holds no tensor that has a history, since that history may come to hold the record."""

    __slots__ = (
        "__weakref__",
        "call",
        "layouts",
        "others",
        "pairs",
        "plan",
        "seen",
        "storages",
        "written",
    )

    def __init__(self, call: _cuvee.Call) -> None:
        self.call = call
        self.plan: Plan = call.plan
        self.pairs: list[tuple[int, int, int]] = []  # A leaf, its input, and its offset in that.
        self.storages: dict[int, Any] = {}  # By leaf.
        self.seen: dict[int, tuple[Any, int]] = {}  # What is read in place, and its version.
        self.others: list[tuple[int, int]] = []  # A scalar's or texture's leaf, and its input.
        self.layouts: list[Any] = []  # For each input, something like it.
        self.written = 0  # That many inputs come first.

    def _pair(self, inputs: list[Tensor], leaf: int, tensor: Tensor, owner: Tensor) -> None:
        index = 0
        while index < len(inputs) and inputs[index] is not owner:
            index += 1
        if index == len(inputs):
            inputs.append(owner)
        offset = 0 if tensor is owner else tensor.data_ptr() - owner.data_ptr()
        self.pairs.append((leaf, index, offset))

    def gather(self) -> list[Tensor]:
        """Returns the inputs."""
        call, plan, objects = self.call, self.plan, self.call.objects
        inputs: list[Tensor] = []
        for leaf in plan.stored:
            tensor = objects[leaf]
            if not isinstance(tensor, Tensor):
                continue
            self.storages[leaf] = tensor.untyped_storage()
            if plan.memory[leaf].data.element.kind in "biu":
                continue
            base = _base_of(tensor)
            if base.requires_grad and base.is_leaf:
                raise RuntimeError(
                    f"{plan.memory[leaf].place.subject} is a leaf tensor that requires a gradient,"
                    " or a view of one, and the kernel writes to it in place"
                )
            self._pair(inputs, leaf, tensor, base)
            # An output is not kept for the sake of its layout.
            if len(self.layouts) < len(inputs):
                self.layouts.append(None if base.is_contiguous() else base.stride())
        self.written = len(inputs)

        for leaf in plan.loaded:
            tensor = objects[leaf]
            if not isinstance(tensor, Tensor):
                continue
            if leaf not in self.storages:
                base = _base_of(tensor)
                if id(base) in map(id, inputs[: self.written]):
                    self._pair(inputs, leaf, tensor, base)
                elif tensor.requires_grad:
                    if not plan.memory[leaf].data.flags & (ROW_MAJOR | COLUMN_MAJOR):
                        tensor = tensor.contiguous()  # Its elements might share memory.
                        call.replace(leaf, tensor)
                    self._pair(inputs, leaf, tensor, tensor)
                self.storages[leaf] = tensor.untyped_storage()
            alias = tensor.detach()
            if alias.numel():
                self.seen[leaf] = (alias, tensor._version)
            if len(self.layouts) < len(inputs):
                self.layouts.append(alias)
        for leaf, value in enumerate(objects):
            if leaf not in plan.uses and hasattr(value, "requires_grad"):
                self._gather_other(inputs, leaf, value)
        return inputs

    def _gather_other(self, inputs: list[Tensor], leaf: int, value: Any) -> None:
        """A tensor that stands for a scalar, or a texture that may have been made of a tensor."""
        if not isinstance(value, Tensor):
            self.seen[leaf] = (value, value._version)
        elif value.requires_grad and leaf not in self.plan.reals:
            raise TypeError("a scalar has a gradient only as a float or double parameter")
        else:
            self.call.replace(leaf, value.item())
        if value.requires_grad:
            self.others.append((leaf, len(inputs)))
            inputs.append(value if isinstance(value, Tensor) else value.source)
            self.layouts.append(inputs[-1].detach())

    def _preserve(self, storage: Any) -> dict[int, int]:
        """Copies what is read there, and returns how far each leaf must move to be in the copy."""
        spans = {
            leaf: self.call.array(leaf)._span
            for leaf, own in self.storages.items()
            if own is storage
        }
        moving = spans.keys() & self.seen.keys()
        if not moving or any(self.seen[leaf][0]._version != self.seen[leaf][1] for leaf in moving):
            return {}
        while True:  # The kernel may read through one argument what it wrote through another.
            start, end = min(spans[n][0] for n in moving), max(spans[n][1] for n in moving)
            inside = {n for n, (low, high) in spans.items() if low < end and start < high}
            if inside == moving:
                break
            moving = inside
        origin = storage.data_ptr()
        start -= (start - origin) % _ALIGNMENT
        copy = storage[start - origin : end - origin].clone()
        for leaf in spans:
            self.seen.pop(leaf, None)
        self.storages |= dict.fromkeys(moving, copy)
        return dict.fromkeys(moving, copy.data_ptr() - start)

    def forward(self) -> None:
        call, storages = self.call, self.storages
        overwritten = [storages[leaf] for leaf in self.plan.stored if leaf in storages]
        for leaf in self.seen:
            if leaf in storages:
                _note_reader(storages[leaf], self)
        moves = [
            (reader.call, reader._preserve(storage))
            for storage in overwritten
            for reference in vars(storage).pop(_READERS, ())
            if (reader := reference())
        ]
        try:
            self.plan.run(call)
        finally:
            for moved, distances in moves:
                for leaf, distance in distances.items():
                    moved.move(leaf, distance)
        call.let_go()

    def backward(self, gradients: tuple[Tensor, ...]) -> list[Tensor]:
        for leaf, (value, version) in self.seen.items():
            if value._version != version:
                raise RuntimeError(
                    f"{self.plan.memory[leaf].place.subject} is needed for the gradient, and has"
                    " been modified by an inplace operation since the launch"
                )
        shadows = [
            gradient.clone(memory_format=torch.contiguous_format)
            if strides is None
            else gradient.new_empty_strided(gradient.shape, strides).copy_(gradient)
            for gradient, strides in zip(gradients, self.layouts, strict=False)
        ]
        shadows += map(
            torch.zeros_like, self.layouts[self.written : len(self.layouts) - len(self.others)]
        )
        twins: dict[int, object] = {
            leaf: shadows[n].data_ptr() + offset for leaf, n, offset in self.pairs
        }
        for leaf, index in self.others:
            dtype = torch.float64 if self.plan.reals.get(leaf) == "f8" else torch.float32
            shadows.append(gradients[0].new_zeros(self.layouts[index].shape, dtype=dtype))
            twins[leaf] = shadows[index].data_ptr()
        self.plan.differentiate(self.call, twins, False)
        for _, index in self.others:
            shadows[index] = shadows[index].to(self.layouts[index])
        return shadows


def _backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    return None, *context.record.backward(gradients)


_backward_once = torch.autograd.function.once_differentiable(_backward)


class CuveeLaunch(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, record: _Record, *inputs: Tensor) -> tuple[Tensor, ...]:
        context.record = record
        record.forward()
        written = inputs[: record.written]
        context.mark_dirty(*written)
        return written

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        if torch.is_grad_enabled():
            return _backward_once(context, *gradients)
        return None, *context.record.backward(gradients)


def launch(call: _cuvee.Call) -> None:
    plan: Plan = call.plan
    if plan.strays:
        plan.refuse_stray_arrays()
    call.keep_order()
    record = _Record(call)
    inputs = record.gather()
    if record.written:
        CuveeLaunch.apply(record, *inputs)
    else:
        plan.run(call)
