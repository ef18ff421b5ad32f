"""<cuvee/texture.hpp>, and textures that are misused."""

import pytest

PRELUDE = """
    #include <cuvee/texture.hpp>
    using cuvee::Texture;
    void finish() { printf("%s\\n", cudaGetErrorName(cudaDeviceSynchronize())); }
"""


def test_texture_is_a_handle_that_owns_its_texels(on_device):
    source = """
    #include <cuda_fp16.h>
    __global__ void show(Texture<float, 1> line, Texture<uchar4, 2> image, cudaTextureObject_t raw,
                         Texture<int, 3> volume, Texture<__half2, 1> halves) {
      printf("%g %g %g %d %d %g\\n", line(1.75f), image(1.75f, 0.5f).y, tex1D<float>(raw, 9),
             volume(0.5f, 0.5f, 1.5f), image.width(), halves(0.5f).y);
    }
    int main() {
      Texture<float, 1> line({1}, std::vector{0.f});
      { Texture<float, 1> original({4}, {0, 10, 30, 60}); line = original; }
      Texture<uchar4, 2> image({1, 2}, {{0, 0, 0, 0}, {0, 255, 0, 0}},
                               {.address = cudaAddressModeWrap, .normalised = true});
      Texture<int, 3> volume({2, 1, 2}, {1, 2, 3, 4});
      Texture<__half2, 1> halves({1}, std::vector{__floats2half2_rn(1, 2.5f)});
      show<<<1, 1>>>(line, image, line, volume, halves);
      finish();
      const float next[] = {1, 2, 3, 4};
      Texture(line).update(next);
      printf("%g\\n", line.to_vector()[2]);
    }
    """
    assert on_device.run(PRELUDE + source) == "15 1 60 3 2 2.5\ncudaSuccess\n3\n"


def test_a_texture_from_an_image(on_device):
    source = """
    #include <cuvee/display.hpp>
    __global__ void show(Texture<uchar4, 2> image) {
      printf("%g %g %d\\n", image(2.5f, 0.5f).x, image(0.5f, 1.5f).x, image.width());
    }
    int main() {
      const std::vector<float> shades = {0, 0, 1, 0, 1, 1};
      show<<<1, 1>>>(Texture<uchar4, 2>(cuvee::image(shades, 3, 2, {cuvee::ColourMap::grey})));
      finish();
    }
    """
    assert on_device.run(PRELUDE + source) == "1 0 3\ncudaSuccess\n"


def test_bad_textures_throw(on_device):
    source = """
    int main() {
      const std::vector<float> four(4);
      const auto attempt = [](auto make) {
        try { make(); } catch (const cuvee::Error& error) { puts(error.what()); }
      };
      attempt([&] { Texture<float, 2>({2, 3}, four); });
      attempt([&] { Texture<float, 2>({0, 3}, four.data()); });
      attempt([&] { Texture<float, 1>({1 << 20}, four.data()); });
      attempt([&] { Texture<float, 1>({4}, four, {.address = cudaAddressModeWrap}); });
    }
    """
    lines = on_device.run(PRELUDE + source).splitlines()
    expected = ["number of texels", "at least one", "invalid argument", "only normalised"]
    assert all(part in line for part, line in zip(expected, lines, strict=True))


SURFACE = """
    __global__ void put(cudaSurfaceObject_t surface, int x) { surf1Dwrite(1.f, surface, x); }
    int main(int, char** arguments) {
      Texture<float, 1> line({4}, {0, 1, 2, 3});
      cudaResourceDesc resource = {cudaResourceTypeArray, {line.array()}};
      cudaSurfaceObject_t surface;
      cudaCreateSurfaceObject(&surface, &resource);
      put<<<1, 1>>>(surface, atoi(arguments[1]));
      finish();
    }
"""


@pytest.mark.parametrize(
    ("byte", "status"),
    [(12, "Success"), (16, "ErrorIllegalAddress"), (2, "ErrorMisalignedAddress")],
)
def test_surfaces_trap(on_device, byte, status):
    program = on_device.write("main.cu", PRELUDE + SURFACE)
    assert on_device.output("run", program, "--", byte) == f"cuda{status}\n"


def test_a_destroyed_handle_is_an_error_on_the_cpu(cuvee):
    source = """
    __global__ void show(cudaTextureObject_t texture) { printf("%g\\n", tex1D<float>(texture, 1)); }
    int main() {
      cudaTextureObject_t handle;
      {
        Texture<float, 1> line({2}, {2, 4});
        show<<<1, 1>>>(handle = line);
      }
      Texture<float, 1> another({2}, {6, 8});
      puts(cudaGetErrorName(cudaDestroyTextureObject(handle)));
      show<<<1, 1>>>(handle);
      finish();
    }
    """
    assert (
        cuvee.run(PRELUDE + source) == "3\ncudaErrorInvalidValue\ncudaErrorInvalidResourceHandle\n"
    )


def test_gradients(on_device, root):
    assert "cases passed" in on_device.output("run", root / "tests/library/texture_gradients.cu")
