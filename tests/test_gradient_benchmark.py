"""The benchmark's generated gradients agree with its hand-written ones."""

WORKLOADS = [
    "nbody_naive",
    "nbody_tiled",
    "stencil",
    "warp",
    "raymarch",
    "black_scholes",
    "softmax",
    "splat",
]


def test_gradients_match_those_by_hand(on_device, root):
    table = on_device.output("run", root / "bench" / "gradients.cu", "--", "--size", "small")
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()]
    errors = {row[0]: float(row[-1]) for row in rows if row[0] in WORKLOADS}
    assert list(errors) == WORKLOADS
    assert all(error < 1e-4 for error in errors.values()), table
