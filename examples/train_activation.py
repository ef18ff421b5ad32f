"""Trains a PyTorch network whose activation is a CUDA kernel with no hand-written backward.

./dev exec python examples/train_activation.py
"""

import torch

import cuvee

# Each feature passes through its own curve: a sum of bumps, whose heights are learned.
module = cuvee.compile("""
template <class T>
__global__ void bumps(T* y, const T* x, const T* heights, int size, int features, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  T sum = 0;
  for (int k = 0; k < count; ++k) {
    const T distance = x[i] * count / 4 - (k - T(count - 1) / 2);
    sum += heights[i % features * count + k] * exp(-distance * distance / 2);
  }
  y[i] = sum;
}
""")


def bumps(x: torch.Tensor, heights: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    module.bumps.forall(x.numel())(y, x, heights, x.numel(), *heights.shape)
    return y


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    inputs = torch.rand(512, 2) * 2 - 1
    targets = torch.sin(5 * inputs[:, :1]) * torch.cos(3 * inputs[:, 1:])
    first, last = torch.nn.Linear(2, 16), torch.nn.Linear(16, 1)
    heights = torch.nn.Parameter(torch.randn(16, 12) / 4)
    optimiser = torch.optim.Adam([*first.parameters(), heights, *last.parameters()], lr=0.02)
    for step in range(301):
        loss = torch.nn.functional.mse_loss(last(bumps(first(inputs), heights)), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.6f}")


if __name__ == "__main__":
    main()
