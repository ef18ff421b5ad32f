"""<cuvee/display.hpp> outside a notebook."""

import re
from xml.etree import ElementTree

from PIL import Image


def pixels(path):
    with Image.open(path) as image:
        return [image.getpixel((x, y)) for y in range(image.height) for x in range(image.width)]


def test_images_become_png_files(on_device):
    output = on_device.run("""
        #include <cuvee/display.hpp>
        __global__ void ramp(float* a) { a[threadIdx.x] = threadIdx.x == 4 ? NAN : threadIdx.x; }
        int main() {
          float* values;
          cudaMalloc(&values, 6 * sizeof(float));
          ramp<<<1, 6>>>(values);
          cuvee::display(cuvee::image(values, 3, 2, {cuvee::ColourMap::grey}));
          cuvee::display(cuvee::image(values, 2, 2, {.low = 1, .high = 3}));
          cuvee::image(std::vector<float3>{{2, 0.2f, -1}}, 1, 1).save("colour.png");
          try { cuvee::image(std::vector<int>(5), 2, 2); }
          catch (cuvee::Error& e) { puts(e.what()); }
        }""")
    assert "an image of 3 by 2, written to cuvee-1.png" in output
    assert "needs width * height values, not 5" in output
    greys = [(0, 0, 0, 0) if i == 4 else (51 * i, 51 * i, 51 * i, 255) for i in range(6)]
    assert pixels(on_device.folder / "cuvee-1.png") == greys
    viridis = [(68, 1, 84, 255), (68, 1, 84, 255), (33, 145, 140, 255), (253, 231, 37, 255)]
    assert pixels(on_device.folder / "cuvee-2.png") == viridis
    assert pixels(on_device.folder / "colour.png") == [(255, 51, 0, 255)]


def test_plots_tables_and_progress(cuvee):
    source = """
        #include <cuvee/display.hpp>
        int main() {
          const std::vector<float> ys = {0, 10, NAN, 5, 0};
          cuvee::Plot("a < b").line(ys, "<b>&").save("plot.svg");
          cuvee::display(cuvee::Table({"name", "ms"}).row("saxpy", 1.5).row("<i>", 20));
          puts(cuvee::Table({"a"}).row("<i>").rich().html.c_str());
          cuvee::Progress progress(1000, "steps");
          for (int i = 0; i < 1000; ++i) progress.advance();
        }"""
    result = cuvee("run", cuvee.write("main.cu", source))
    assert result.stdout.splitlines()[:3] == [" name   ms", "saxpy  1.5", "  <i>   20"]
    assert "<td>&lt;i&gt;</td>" in result.stdout
    assert result.stderr == f"steps [{'#' * 30}] 1000/1000\n"
    plot = ElementTree.parse(cuvee.folder / "plot.svg").getroot()
    assert {"a < b", "<b>&"} <= {element.text for element in plot}
    steps = re.findall(r"([ML])[\d.]+ ([\d.]+)", plot.findall("{*}path")[-1].get("d"))
    assert "".join(kind for kind, _ in steps) == "MLML"
    zero, ten, five, _ = (float(height) for _, height in steps)
    assert ten < zero and five == (zero + ten) / 2
