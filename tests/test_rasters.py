"""<cuvee/raster.hpp> against Datashader itself, on seeded data."""

import numpy as np
import pytest
from array_cases import Cases
from PIL import Image

ds = pytest.importorskip("datashader")
pd = pytest.importorskip("pandas")

PRELUDE = """
#include <cuvee/raster.hpp>
using namespace cuvee;
using namespace cuvee::raster;
"""
WIDTH, HEIGHT = 97, 61
X_RANGE, Y_RANGE = (0.3, 10.0), (0.7, 9.1)


def declare(cases, scale="linear", y_range=Y_RANGE, **columns):
    """Datashader's canvas, and C++ that declares the same one, the columns and some aggregates."""
    axes = ", ".join(f"{{{low}, {high}, Scale::{scale}}}" for low, high in (X_RANGE, y_range))
    text = f"Canvas canvas({WIDTH}, {HEIGHT}, {axes}); Count count(canvas); Sum total(canvas);"
    text += "".join(f" auto {name} = {cases.array(values)};" for name, values in columns.items())
    return ds.Canvas(WIDTH, HEIGHT, X_RANGE, y_range, scale, scale), text


def coordinates(random, shape, ends, dtype):
    """Short steps and long ones, off the canvas and on its very edges, with gaps and repeats."""
    values = random.uniform(ends[0] - 3, ends[1] + 3, shape)
    near = random.random(shape) < 0.5
    values[near] = (5 + random.normal(0, 0.1, shape))[near]
    for special in (*ends, 5, np.nan):
        values[random.random(shape) < 0.03] = special
    return values.astype(dtype)


def table(seed, count, dtype):
    random = np.random.default_rng(seed)
    return {
        "x": coordinates(random, count, X_RANGE, dtype),
        "y": coordinates(random, count, Y_RANGE, dtype),
        "v": coordinates(random, count, (-5, 5), dtype),
    }


def values_of(aggregate):
    return aggregate.values.astype("float64")


@pytest.mark.parametrize(("scale", "dtype"), [("linear", "float32"), ("log", "float64")])
def test_points_with_every_aggregate_at_once_and_in_chunks(cases, scale, dtype):
    columns = table(1, 1_200_000, dtype)
    columns["x"][columns["x"] > 9] += 2  # Leaves some pixels empty.
    labels = np.random.default_rng(2).integers(0, 5, len(columns["x"]), "uint8")
    canvas, declared = declare(cases, scale, labels=labels, **columns)
    frame = pd.DataFrame(columns | {"label": pd.Categorical(labels)})
    reductions = {
        "count": ds.count(),
        "total": ds.sum("v"),
        "mean": ds.mean("v"),
        "low": ds.min("v"),
        "high": ds.max("v"),
        "numbers": ds.count("v"),
        "kinds": ds.count_cat("label"),
    }
    expected = canvas.points(frame, "x", "y", ds.summary(**reductions))
    cases.lines.append(f"""{declared}
        Mean mean(canvas); Min low(canvas); Max high(canvas); Count numbers(canvas);
        CountByCategory kinds(canvas, 5);
        for (Slice part : {{Slice{{0, 1}}, Slice{{1, 1}}, Slice{{1, 5000}}, Slice{{5000, {{}}}}}})
          canvas.points(x[part], y[part], count, total.of(v[part]), mean.of(v[part]),
                        low.of(v[part]), high.of(v[part]), kinds.of(labels[part]),
                        numbers.of(v[part]));""")
    for name in reductions:
        tolerance = 1e-9 if name in ("total", "mean") else 0
        cases.expect(f"{name}.result()", values_of(expected[name]), tolerance=tolerance)
    cases.check(PRELUDE)


@pytest.mark.parametrize(("scale", "dtype"), [("linear", "float32"), ("log", "float64")])
def test_one_line(cases, scale, dtype):
    columns = table(3, 6000, dtype)
    canvas, declared = declare(cases, scale, **columns)
    both = ds.summary(count=ds.count(), total=ds.sum("v"))
    expected = canvas.line(pd.DataFrame(columns), "x", "y", both)
    whole = f"{declared} canvas.lines(x, y, {{}}, count, total.of(v));"
    cases.expect("count.result()", values_of(expected["count"]), whole)
    cases.expect("total.result()", values_of(expected["total"]), whole, 1e-9)
    alone = f"{declared} canvas.lines(x, y, {{}}, count);"
    cases.expect("count.result()", values_of(expected["count"]), alone)
    joint = (
        int(np.flatnonzero(np.convolve(np.isfinite(columns["x"] + columns["y"]), [1] * 3) == 3)[99])
        - 1
    )
    chunks = f"""{declared} Slice head = {{0, {joint + 1}}}, tail = {{{joint}, {{}}}};
        canvas.lines(x[head], y[head], {{}}, count, total.of(v[head]));
        canvas.lines(x[tail], y[tail], {{.continues = true}}, count, total.of(v[tail]));"""
    cases.expect("count.result()", values_of(expected["count"]), chunks)
    cases.check(PRELUDE)


def test_many_lines(cases):
    random = np.random.default_rng(4)
    for shape in ((7, 300), (3000, 2)):
        x = np.sort(random.uniform(-1, 11, shape[1]))
        y, v = coordinates(random, shape, Y_RANGE, "float64"), random.random(shape[0])
        canvas, declared = declare(cases, x=x, y=y, v=v)
        frame = pd.DataFrame(y).rename(columns=str).assign(v=v)
        expected = canvas.line(frame, x, list(frame.columns[:-1]), ds.sum("v"), axis=1)
        drawn = f"{declared} canvas.lines(x, y, {{}}, total.of(v));"
        cases.expect("total.result()", values_of(expected), drawn, 1e-9)
    cases.check(PRELUDE)


@pytest.mark.parametrize("width", [0.5, 3.0])
def test_antialiased_lines(cases, width):
    columns = table(5, 400, "float64")
    columns["x"] += np.random.default_rng(6).normal(0, 1e-3, 400)  # Exact ties depend on rounding.
    canvas, declared = declare(cases, **columns)
    both = ds.summary(count=ds.count(), total=ds.sum("v"))
    expected = canvas.line(pd.DataFrame(columns), "x", "y", both, line_width=width)
    drawn = f"{declared} canvas.lines(x, y, {{.width = {width}}}, count, total.of(v));"
    cases.expect("count.result()", np.nan_to_num(values_of(expected["count"])), drawn, 1e-5)
    cases.expect("total.result()", values_of(expected["total"]), drawn, 1e-5)
    cases.check(PRELUDE)


def test_areas(cases):
    columns = table(7, 1500, "float64")
    frame = pd.DataFrame(columns)
    for y_range in (Y_RANGE, (-4.0, 6.5)):
        canvas, declared = declare(cases, y_range=y_range, **columns)
        to_zero = canvas.area(frame, "x", "y", ds.count())
        stacked = canvas.area(frame, "x", "y", ds.count(), y_stack="v")
        cases.expect(
            "count.result()", values_of(to_zero), f"{declared} canvas.areas(x, y, {{}}, count);"
        )
        cases.expect(
            "count.result()",
            values_of(stacked),
            f"{declared} canvas.areas_between(x, y, v, {{}}, count);",
        )
    cases.check(PRELUDE)


def test_shading(on_device):
    cases = Cases(on_device)
    columns = table(8, 20_000, "float64")
    labels = (columns["v"] > 0).astype("int32")
    canvas, declared = declare(cases, labels=labels, **columns)
    frame = pd.DataFrame(columns | {"label": pd.Categorical(labels)})
    counts = canvas.points(frame, "x", "y", ds.count())
    kinds = canvas.points(frame, "x", "y", ds.count_cat("label"))
    cases.lines.append(f"""{declared} CountByCategory kinds(canvas, 2);
        canvas.points(x, y, count, kinds.of(labels));
        shade(kinds, Spread::equalise, {{{{255, 0, 0}}, {{0, 0, 255}}}}).save("kinds.png");""")
    spreads = {"equalise": "eq_hist", "log": "log", "linear": "linear"}
    for name in spreads:
        cases.lines.append(f'shade(count, Spread::{name}, ColourMap::grey).save("{name}.png");')
    cases.check(PRELUDE)

    shade = ds.transfer_functions.shade
    expected = {name: shade(counts, ["black", "white"], how=how) for name, how in spreads.items()}
    expected["kinds"] = shade(kinds, color_key=["red", "blue"])
    for name, image in expected.items():
        theirs = np.array(image.to_pil(), "int32")
        ours = np.array(Image.open(on_device.folder / f"{name}.png"), "int32")
        np.testing.assert_array_equal(ours[..., 3] > 0, theirs[..., 3] > 0)
        assert np.abs(ours - theirs)[ours[..., 3] > 0].max() <= 1, name


def test_own_glyphs_and_errors(on_device, root):
    assert "cases passed" in on_device.output("run", root / "tests/library/rasters.cu")
