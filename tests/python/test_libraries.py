"""Textures, arrays and rasters."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cuvee
from cuvee import array, cuda, raster, wrt


@cuda.jit
def sample(out, image, xs):
    i = cuda.grid(1)
    out[i] = image(xs[i], image.shape[0] / 2)


def test_textures_in_cuda(put):
    module = cuvee.compile("""#include <cuvee/texture.hpp>
        __global__ void plain(float* out, cudaTextureObject_t t) { out[0] = tex2D<float>(t, 1, .5f); }
        __global__ void wrapped(float* out, cuvee::Texture<uchar4, 1> t) { out[0] = t(1.75f).y + t.width(); }""")
    out = put([0], "f4")
    texture = cuvee.Texture(put([[1, 3], [5, 9]], "f4"))
    module.plain[1, 1](out, texture)
    assert out[0] == 2
    texture.update(put([[3, 0], [5, 0]], "f4").T)
    module.plain[1, 1](out, pickle.loads(pickle.dumps(texture)))
    assert out[0] == 4
    colours = put([[0] * 4, [0, 51, 0, 0]], "u1")
    module.wrapped[1, 1](out, cuvee.Texture(colours, channels=4, address="wrap", normalised=True))
    assert_allclose(out, 2.2, 1e-6)
    with pytest.raises(TypeError, match="2-d texture"):
        module.wrapped[1, 1](out, texture)
    with pytest.raises(TypeError, match="float64"):
        cuvee.Texture(np.zeros(2))
    with pytest.raises(ValueError, match="normalised"):
        cuvee.Texture(colours, address="wrap")


def test_texture_gradients(put):
    image = cuvee.Texture(put([[1, 3], [5, 9]], "f4"))
    d_image, d_xs = put(np.zeros((2, 2), "f4")), put([0], "f4")
    out, xs = put([0], "f4"), put([0.75], "f4")
    sample[1, 1](out, image, xs)
    assert out[0] == 3.75
    cuvee.backward(sample[1, 1], wrt(out, put([1], "f4")), wrt(image, d_image), wrt(xs, d_xs))
    assert_allclose(d_image, [[0.375, 0.125]] * 2)
    assert_allclose(d_xs, 3)


def test_a_texture_of_a_tensor_joins_autograd(torch):
    texels, out = torch.ones(2, 2, requires_grad=True), torch.zeros(1)
    sample[1, 1](out, cuvee.Texture(texels * 2), torch.tensor([0.75]))
    out.backward()
    assert texels.grad.tolist() == [[0.75, 0.25]] * 2


def test_arrays(put, random):
    expected = random.random((3, 4, 5), np.float32)
    values = put(expected)
    assert_array_equal(array.reverse(values[:, ::2], (0, -1)), expected[::-1, ::2, ::-1])
    assert_allclose(array.sum(values, 1, True), expected.sum(1, keepdims=True), 1e-6)
    assert_allclose(array.sum(values), expected.sum(), 1e-6)
    assert_allclose(array.cumsum(values, 0), expected.cumsum(0), 1e-6)
    fused = array.evaluate("a * k + sin(b)", a=values, b=values[0], k=2)
    assert_allclose(fused, expected * 2 + np.sin(expected[0]), 1e-6)
    assert_array_equal(array.concatenate([values, values[:1]]), [*expected, expected[0]])
    array.reverse_in_place(values, 1)
    assert_array_equal(values, expected[:, ::-1])
    with pytest.raises(cuvee.Error, match="axis"):
        array.sum(values, 3)
    with pytest.raises(ValueError, match="read-only"):
        array.reverse_in_place(np.broadcast_to(1.0, 3))


def test_arrays_keep_their_library(torch):
    values = torch.arange(6.0).reshape(2, 3)
    assert torch.equal(array.reverse(values), values.flip(0, 1))
    with pytest.raises(TypeError, match="detach"):
        array.reverse(values.requires_grad_())


def test_rasters_are_datashaders(random, tmp_path):
    import pandas
    from PIL import Image

    datashader = pytest.importorskip("datashader")
    frame = pandas.DataFrame(random.normal(size=(2000, 3)), columns=["x", "y", "fare"])
    frame["kind"] = pandas.Categorical(random.choice(["a", "b"], 2000))
    theirs = datashader.Canvas(30, 20, (-2, 2), (-1, 1))
    canvas = raster.Canvas(30, 20, (-2, 2), (-1, 1))
    count, fare, kinds = (
        raster.Count(canvas),
        raster.Mean(canvas),
        raster.CountByCategory(canvas, 2),
    )
    for chunk in (frame[:500], frame[500:]):
        canvas.points("x", "y", count, fare.of("fare"), kinds.of(chunk.kind), data=chunk)
    assert_array_equal(count.result(), theirs.points(frame, "x", "y"))
    assert_allclose(fare.result(), theirs.points(frame, "x", "y", datashader.mean("fare")))
    assert_array_equal(kinds.result().sum(2), count.result())
    pixels = raster.shade(count, path=tmp_path / "count.png")
    assert_array_equal(pixels[::-1, :, 3] > 0, count.result() > 0)
    assert_array_equal(Image.open(tmp_path / "count.png"), pixels)


def test_lines(put):
    xs = put([0.0, 4, 4])
    canvas = raster.Canvas(5, 2, raster.Axis.around(xs), (0, 1))
    count = raster.Count(canvas)
    canvas.lines(xs, put([0.0, 0, 1]), count)
    assert_array_equal(count.result(), [[1] * 5, [0, 0, 0, 0, 1]])
    with pytest.raises(cuvee.Error, match="shapes"):
        canvas.lines(xs, put([0.0, 1]), count)
