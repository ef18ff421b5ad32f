"""Array operations under a Tape, against the slopes of the same functions in NumPy."""

import numpy as np
import pytest

PRELUDE = """
#include <cuvee/grad.hpp>
#include <cuvee/raster.hpp>
using namespace cuvee;

// The gradient of the weighted sum of what `function` makes of `a`.
template <class T>
Array<T> gradient(Array<T> a, const Array<T>& weights, auto function) {
  Tape tape;
  Array<T> loss;
  tape.record([&] { loss = sum(function(a) * weights); });
  tape.backward(loss.data());
  return Array<T>::wrap(tape.grad(a.data()), a.shape()).copy();
}
"""

MOVES = {
    "return reverse(a, {0, 2}).eval();": lambda a: np.flip(a, (0, 2)),
    "reverse_in_place(a, {1, 2}); return a;": lambda a: np.flip(a, (1, 2)),
    "a = reverse(a, {0}) * 2 + a * sin(a); return a;": lambda a: a[::-1] * 2 + a * np.sin(a),
    "return permute(a, {2, 0, 1});": lambda a: a.transpose(2, 0, 1),
    "return roll(concatenate({a, a}, 1), 3, 2);": lambda a: np.roll(np.hstack([a, a]), 3, 2),
    "return take(a, Array<int>({3}, {1, 1, -1}), 1);": lambda a: a.take([1, 1, -1], 1),
}
REDUCTIONS = {
    "return (a / sum(exp(a), 2, true)).eval();": lambda a: a / np.exp(a).sum(2, keepdims=True),
    "return mean(a * a[0], {0, 1});": lambda a: (a * a[0]).mean((0, 1)),
    "return max(a, 1);": lambda a: a.max(1),
    "return cumsum(a, 1);": lambda a: a.cumsum(1),
    "return cumsum(a);": lambda a: a.cumsum(),
    "return sort(a);": np.sort,
}


def check_slopes(cases, functions, dtype, shapes):
    random = np.random.default_rng(1)
    expected = []
    for shape in shapes:
        # Evenly spaced, so that a small step changes no order.
        a = random.permutation(np.linspace(-2, 2, np.prod(shape))).reshape(shape).astype(dtype)
        for body, function in functions.items():
            weights = random.standard_normal(np.shape(function(a))).astype(dtype)
            direction = random.standard_normal(shape)
            change = function(a + 1e-6 * direction) - function(a - 1e-6 * direction)
            cases.lines.append(
                f'save("gradient{len(expected)}.npy", gradient({cases.array(a)}, '
                f"{cases.array(weights)}, [](auto& a) {{ {body} }}));"
            )
            expected.append((body, direction, np.nansum(change * weights) / 2e-6))
    cases.check(PRELUDE)
    for number, (body, direction, slope) in enumerate(expected):
        gradient = np.load(cases.cuvee.folder / f"gradient{number}.npy")
        error = abs((gradient * direction).sum() - slope)
        assert error <= 1e-4 * np.linalg.norm(gradient), (body, gradient.shape)


@pytest.mark.parametrize("functions", [MOVES, REDUCTIONS], ids=["moves", "reductions"])
def test_gradients_of_floats(cases, functions):
    check_slopes(cases, functions, "float32", [(9, 12, 64), (5, 31, 37)])


def test_gradients_of_doubles(cases):
    chosen = {
        body: f
        for body, f in (MOVES | REDUCTIONS).items()
        if "reverse_in" in body or "cumsum" in body
    }
    check_slopes(cases, chosen, "float64", [(9, 12, 64), (5, 31, 37)])


def test_gradient_of_a_raster_for_its_values(cases):
    body = """
        const auto places = arange(double(a.size()));
        raster::Canvas canvas(7, 5, {0, 7}, {0, 5});
        raster::Mean mean(canvas);
        canvas.points(places % 7 + 0.5, places % 5 + 0.5, mean.of(a * a));
        return mean.result();"""

    def means(a):
        pixels = np.arange(a.size) % 5 * 7 + np.arange(a.size) % 7
        return (np.bincount(pixels, a * a) / np.bincount(pixels)).reshape(5, 7)

    check_slopes(cases, {body: means}, "float64", [(3000,)])
