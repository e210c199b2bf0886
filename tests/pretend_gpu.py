"""A pretend CUDA device, so that a machine without one can find a tensor on the wrong device.

Its tensors are ordinary ones whose storage carries a mark. They report `cuda:0`, and refuse what CUDA's would refuse.
It does not imitate CUDA's kernels, autocast or NCCL.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
_ANSWERS = {"device": GPU, "is_cuda": True, "is_cpu": False}
_ACROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "backward"}
_HOST_ONLY = {"numpy", "__array__", "to_mkldnn"}
_COPYING = {"tensor", "new_tensor", "item", "tolist", "__bool__", "__int__", "__float__"}


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def is_marked(tensor):
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "is_pretend")


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().is_pretend = True
    return result


class PretendGPU(TorchFunctionMode):
    transfers = 0
    """The number of copies between the host and the device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "__get__":
            attribute = getattr(function.__self__, "__name__", "")
            if attribute == "grad" and is_marked(args[0]):  # autograd's own tensors never pass through here
                return marked(function(*args))
            return _ANSWERS[attribute] if attribute in _ANSWERS and is_marked(args[0]) else function(*args)
        if name == "_parse_to":
            device, *others = function(*args, **kwargs)
            return (GPU if any(map(is_marked, tensors_in(args))) else device, *others)
        if name in ("to", "cuda", "cpu"):
            return self._moved(name, *args, **kwargs)
        if name in _ACROSS_DEVICES:
            return function(*args, **kwargs)

        is_on_gpu = (
            self._check_index(*args) if name in ("__getitem__", "__setitem__") else self._check(name, args, kwargs)
        )
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            is_on_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = "cpu"
        if is_on_gpu and (name in _HOST_ONLY or kwargs.get("generator") is not None):
            raise RuntimeError(f"{name} cannot work on cuda:0 like this")
        self.transfers += is_on_gpu and name in _COPYING
        result = function(*args, **kwargs)
        return marked(result) if is_on_gpu else result

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        device, dtype = torch._C._nn._parse_to(*args, **kwargs)[:2] if name == "to" else (torch.device(name), None)
        goes_to_gpu = is_marked(tensor) if device is None else device.type == "cuda"
        goes_to_gpu |= any(map(is_marked, tensors_in(args)))
        crosses = goes_to_gpu != is_marked(tensor)
        self.transfers += crosses
        result = tensor.to(dtype or tensor.dtype, copy=copy or crosses)
        return marked(result) if goes_to_gpu else result

    @staticmethod
    def _check(name, args, kwargs):
        inputs = tensors_in(args, kwargs)
        is_on_gpu = any(map(is_marked, inputs))
        if is_on_gpu and any(tensor.dim() and not is_marked(tensor) for tensor in inputs):  # a scalar may be anywhere
            raise RuntimeError(f"{name} got tensors on cuda:0 and on the CPU")
        return is_on_gpu

    @classmethod
    def _check_index(cls, tensor, index, *value):
        """A tensor on the device takes an index from anywhere, and its slices take values from anywhere."""
        if not is_marked(tensor):
            cls._check("indexing", (tensor, [part for part in tensors_in(index) if part.dim()]), {})
        elif tensors_in(index):
            cls._check("assignment", (tensor, value), {})
        return is_marked(tensor)


@contextmanager
def pretend_gpu():
    generators = {name: mock.MagicMock() for name in ("get_rng_state", "set_rng_state", "manual_seed", "device")}
    no_cudnn = mock.patch("torch.backends.cudnn.is_acceptable", return_value=False)
    with mock.patch.multiple(torch.cuda, **generators), no_cudnn, PretendGPU() as mode:
        yield mode


class _Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def strategy():
    return SingleDeviceStrategy(GPU, _Accelerator())
