"""The gradient examples converge, and their pictures show it."""

import re

import pytest
from PIL import Image, ImageChops, ImageStat


def losses(output):
    return [float(loss) for loss in re.findall(r"loss ([^\s,]+)", output)]


def assert_alike(found, wanted, side):
    """Within a few of the 255 levels on average, in pictures that are far from blank."""
    with Image.open(found) as first, Image.open(wanted) as second:
        assert first.size == second.size == (side, side)
        assert max(ImageStat.Stat(second).stddev) > 30
        assert max(ImageStat.Stat(ImageChops.difference(first, second)).mean) < 5


def test_gaussians_fit_a_picture(on_device, root):
    first, *_, last = losses(on_device.output("run", root / "examples" / "fit_gaussians.cu"))
    assert last < first / 100
    folder = on_device.folder
    assert_alike(folder / "gaussians_fitted.png", folder / "gaussians_target.png", 128)


@pytest.mark.parametrize("budget", [[], [1_000_000]], ids=["unlimited", "checkpointed"])
def test_conductivity_is_recovered(on_device, root, budget):
    output = on_device.output("run", root / "examples" / "recover_diffusion.cu", "--", *budget)
    first, *_, last = losses(output)
    assert last < first / 100
    folder = on_device.folder
    assert_alike(folder / "diffusion_recovered.png", folder / "diffusion_true.png", 32)


def test_a_volume_is_recovered_from_its_views(on_device, root):
    output = on_device.output("run", root / "examples" / "tomography.cu")
    first, *_, last = map(float, re.findall(r"off by ([\d.]+)%", output))
    assert first > 90
    assert last < 2
