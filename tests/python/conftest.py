"""These tests use the package in their own process. The data decide the device."""

import os

import numpy as np
import pytest


@pytest.fixture(autouse=True, scope="session")
def _own_cache(shared_cache):
    os.environ["CUVEE_CACHE_DIR"] = str(shared_cache)


@pytest.fixture
def put(device):
    """Copies values into an array on the device. `np.array` brings them back."""
    from cuvee import cuda

    def copy(values, dtype=None):
        array = np.array(values, dtype)
        return cuda.to_device(array) if device == "gpu" else array

    return copy


@pytest.fixture
def torch(device):
    """PyTorch, making its tensors on the device."""
    import torch

    if device == "gpu" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    torch.manual_seed(0)
    with torch.device("cuda" if device == "gpu" else "cpu"):
        yield torch


@pytest.fixture
def random():
    return np.random.default_rng(0)
