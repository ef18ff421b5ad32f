"""The cases whose answers are recorded from a GPU. Any change here needs a new recording."""

import itertools
import zlib
from dataclasses import replace

import numpy as np
import protocol as p
from protocol import Case, make_queries

ODD = [np.nan, np.inf, -np.inf, -0.0, -1e-40, -1e-20, 1, -1, 1e5 + 0.3, -(2**31), 1e20, 3e38]
EXTENTS = [(13, 0, 0), (9, 6, 0), (5, 6, 7), (9, 0, 3), (6, 5, 3), (6, 6, 6), (4, 4, 12)]
FLAGS = [0, 0, 0, p.LAYERED, p.LAYERED, p.CUBEMAP, p.CUBEMAP | p.LAYERED]
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4"]


def random_for(name):
    # NumPy promises that this generator will never change.
    return np.random.RandomState(zlib.crc32(name.encode()))


def fill(case):
    count = sum(w * h * d for w, h, d in case.level_extents()) * case.channels
    random = random_for(case.name)
    if case.dtype[0] == "f":
        case.texels = random.uniform(-1, 1, count).astype(case.dtype)
    else:
        case.texels = np.frombuffer(random.bytes(count * int(case.dtype[1])), case.dtype)
    return case


def scatter(case, count=24):
    """Lookups in and around the texture, a sixth of them with an odd coordinate."""
    random = random_for(case.name + "?")
    points = random.uniform(-0.4, 1.4, (count, 3))
    if case.shape >= p.CUBE:
        points = random.normal(size=(count, 3))
        points[::2] = np.sign(points[::2]) * random.uniform(0.85, 1, points[::2].shape)
    elif not case.normalised and case.resource != p.MIPMAP:
        points *= case.extent
    for row in range(1, count, 6):
        points[row, random.randint(3)] = random.choice(ODD)
    case.queries = make_queries(points, random.randint(-1, 4, count), random.uniform(-1, 3, count))
    return case


def shaped(name, shape, action=p.SAMPLE, flags=0, **fields):
    return Case(name, EXTENTS[shape], shape, action, flags=FLAGS[shape] | flags, **fields)


def samplers():
    """Every shape with every filter, scale and address mode."""
    grid = itertools.product(range(7), (0, 1), range(4), (0, 1), (0, 1))
    for shape, mipmapped, address, normalised, linear in grid:
        name = f"sampler {shape} {mipmapped} {address} {normalised} {linear}"
        random = random_for(name)
        case = shaped(name, shape, mipmapped, channels=1, linear=linear, normalised=normalised)
        case.address = (address, (address + mipmapped) % 4, address)
        case.border = (0.25,) * 4
        case.seamless = int(shape >= p.CUBE and random.rand() < 0.5)
        if mipmapped:
            case.resource, case.levels, case.level_linear = p.MIPMAP, 3, random.randint(2)
            case.bias, case.level_range = random.uniform(-1, 1), (random.uniform(-1, 1), 1.7)
        yield scatter(fill(case))


def formats():
    """Every type of texel, read in every way, of which the GPU refuses some."""
    grid = list(itertools.product(TYPES, (1, 2, 4), ((0, 0), (1, 0), (1, 1)), (0, 1)))
    for dtype, channels, (as_unit, srgb), linear in grid:
        for shape, action in ((p.PLANE, p.SAMPLE), (p.VOLUME, p.SAMPLE), (p.PLANE, p.GATHER)):
            if (action == p.GATHER and linear) or (shape == p.VOLUME and not linear):
                continue
            name = f"format {dtype} {channels} {as_unit} {srgb} {linear} {shape} {action}"
            case = shaped(name, shape, action, dtype=dtype, channels=channels, linear=linear)
            case.as_unit, case.srgb, case.option = as_unit, srgb, random_for(name).randint(4)
            case.address, case.border = (p.BORDER, p.CLAMP, p.CLAMP), (0.3, -0.7, 1.6, 0.123)
            yield scatter(fill(case), 12)
    every_byte = Case("format sRGB", (256, 0, 0), dtype="u1", channels=1, as_unit=1, srgb=1)
    centres = make_queries(np.arange(256) + 0.5)
    yield replace(every_byte, texels=np.arange(256, dtype="u1"), queries=centres)
    texels = np.array([1, np.inf, 2, np.nan, 3, -np.inf, np.inf, 0], "f4")
    halves = make_queries(np.arange(16) / 2)
    yield Case("format infinite", (8, 0, 0), channels=1, linear=1, texels=texels, queries=halves)


def memories():
    for dtype, channels, address in itertools.product(("u1", "i2", "f4"), (1, 2, 4), (0, 3)):
        name = f"{dtype} {channels} {address}"
        size = int(dtype[1]) * channels
        common = Case(name, (32, 5, 0), dtype=dtype, channels=channels, address=(address,) * 3)
        texels = fill(common).texels
        fetches = make_queries(np.zeros(9), np.array([-1, 0, 1, 2, 7, 19, 20, 2**31 - 1, -(2**31)]))
        linear = replace(common, name=f"linear {name}", resource=p.LINEAR, action=p.FETCH)
        yield replace(linear, extent=(20 * size, 0, 0), texels=texels, queries=fetches)
        pitched = replace(common, name=f"pitched {name}", resource=p.PITCHED, shape=p.PLANE)
        pitched.extent, pitched.pitch = (9, 5, 0), 32 * size
        pitched.linear, pitched.as_unit = int(address == 0), int(dtype != "f4")
        yield scatter(pitched, 12)


def large():
    """The hardware keeps more bits of a normalised coordinate on longer axes."""
    sizes = (1000, 2048, 2049, 4097, 8192, 8193, 16383, 16385, 32768, 32769, 65535, 65537)
    for (rank, axis), size in itertools.product(((1, 0), (2, 0), (2, 1), (3, 0), (3, 2)), sizes):
        if size > (131072, 65536, 16384)[rank - 1]:
            continue
        extent = [2 * (other < rank) for other in range(3)]
        extent[axis] = size
        name = f"large {rank} {axis} {size}"
        case = Case(name, tuple(extent), rank - 1, channels=1, linear=1, normalised=1)
        yield scatter(fill(case), 36)


def gradients():
    """Each level holds its own number, so the answer is the level that was chosen."""
    for shape in range(7):
        name = f"gradients {shape}"
        case = shaped(name, shape, p.WITH_GRADIENTS, channels=1, resource=p.MIPMAP, levels=3)
        case.linear = case.level_linear = case.normalised = 1
        case.level_range = (0, 2)
        sizes = [w * h * d for w, h, d in case.level_extents()]
        case.texels = np.repeat(np.arange(3, dtype="f4"), sizes)
        random = random_for(name)
        dx, dy = random.uniform(-0.35, 0.35, (2, 64, 3))
        case.queries = make_queries(random.uniform(-0.1, 0.1, (64, 3)) + np.eye(3)[2], 1, 0, dx, dy)
        yield case


def mismatches():
    for held, asked in itertools.product(range(7), range(7)):
        case = scatter(fill(shaped(f"mismatch {held} {asked}", held, channels=1)), 3)
        yield replace(case, shape=asked)


def surfaces():
    grid = itertools.product(range(7), (0, 1), (p.SURFACE_READ, p.SURFACE_WRITE))
    for shape, boundary, action in grid:
        name = f"surface {shape} {boundary} {action}"
        random = random_for(name)
        case = shaped(name, shape, action, p.SURFACE, dtype="u2", channels=2, option=boundary)
        sizes = 2 ** random.randint(0, 5, 20)
        places = random.randint(-1, 7, (20, 3))
        places[:, 0] = random.randint(-4, case.extent[0] * 5, 20) // sizes * sizes
        case.queries = make_queries(places, random.randint(-1, 7, 20), sizes)
        yield fill(case)


def refusals():
    """Descriptors with no lookups, for their error codes."""
    extents = [(0, 0, 0), (4, 0, 0), (4, 4, 0), (4, 0, 4), (4, 4, 6), (4, 5, 6), (4, 4, 12)]
    extents += [(32769, 0, 0), (131073, 1, 0), (1, 32769, 0), (16385, 1, 1), (1, 1, 2049)]
    for resource, flags, extent in itertools.product((0, 1), range(17), extents):
        yield Case(f"array {resource} {flags} {extent}", extent, resource=resource, flags=flags)
    widths = [(0, 0, 0, 0), (8, 0, 0, 0), (16, 16, 0, 0), (32, 32, 32, 0), (8, 16, 0, 0)]
    widths += [(64, 0, 0, 0), (8, 0, 8, 0), (8, 8, 8, 0), (16,) * 4]
    for resource, bits, kind, unit in itertools.product((0, 2), widths, range(17), (0, 1)):
        name = f"channels {resource} {bits} {kind} {unit}"
        yield Case(name, (64, 4, 0), resource=resource, bits=bits, kind=kind, as_unit=unit)
    for resource, offset, pitch in itertools.product((2, 3), (0, 256, 512), (16, 80, 96, 2**21)):
        name = f"memory {resource} {offset} {pitch}"
        yield Case(name, (4, 1, 0), resource=resource, offset=offset, pitch=pitch)
    changes = [{"address": (4, 1, 1)}, {"address": (1, 1, 7)}, {"linear": 2}, {"seamless": 1}]
    changes += [{"level_linear": 2}, {"anisotropy": 99}, {"action": p.SURFACE_READ}]
    for resource, change in itertools.product(range(5), changes):
        case = Case(f"sampler {resource} {change}", (16, 4, 0), resource=resource, pitch=512)
        yield replace(case, **change)


def all_cases():
    groups = (samplers, formats, memories, large, gradients, mismatches, surfaces, refusals)
    return [case for group in groups for case in group()]
