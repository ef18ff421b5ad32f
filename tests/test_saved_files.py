"""Sources as people save them, and .npy files as NumPy writes them."""

import io

import numpy as np
import pytest

FOLDER = "my r\xe9sum\xe9"
SOURCE = """#include "a value.h"
#define TWICE(x) \\
  (2 * (x))
template <class T> __global__ void fill(T* out) { *out = TWICE(VALUE); }
int main() { int* out; cudaMallocManaged(&out, 4); fill<<<1, 1>>>(out); cudaDeviceSynchronize();
  printf("%d %d\\n", *out, __LINE__); return 0; }
"""
SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "Latin-1": lambda text: text.encode() + b"// caf\xe9\n",
    "no last newline": lambda text: text.strip().encode(),
}


@pytest.mark.parametrize("encode", SAVED.values(), ids=SAVED)
def test_sources(cuvee, encode):
    cuvee.write(f"{FOLDER}/a value.h", encode("#define VALUE 5\n"))
    name = cuvee.write(f"{FOLDER}/a b.cu", encode(SOURCE))
    assert cuvee.output("run", name) == "10 6\n"
    with cuvee.start("repl") as process:
        cells = f"%include {FOLDER}\n%load {name}\nmain();\n#define SUM 1 + \\\n2\nSUM\n"
        process.stdin.buffer.write(encode(cells))
        assert process.communicate() == ("10 6\n3\n", "")


def test_utf_16_is_named(cuvee):
    name = cuvee.write("wide.cu", "int main() {}\n".encode("utf-16"))
    assert cuvee.error("run", name) == (
        "cuvee: error: 'wide.cu' is in UTF-16 (LE): save it as UTF-8\n"
    )
    assert "UTF-16" in cuvee.error("run", cuvee.write("a.cu", '#include "wide.cu"\n'))
    result = cuvee("repl", stdin="%load wide.cu\n6 * 7\n")
    assert result.stdout == "42\n" and "is in UTF-16" in result.stderr
    with cuvee.start("repl") as process:
        process.stdin.buffer.write("6 * 7\n".encode("utf-16"))
        assert "'the input' is in UTF-16" in process.communicate()[1]
    assert process.returncode == 1


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\2\0" + len(text).to_bytes(4, "little") + text.encode() + data


def test_npy_files(cuvee):
    values = np.arange(6, dtype="int32").reshape(2, 3)
    whole, data = saved(values), values.tobytes()
    archive = io.BytesIO()
    np.savez(archive, values)
    start = "{'descr': '<i4', 'fortran_order': False, 'shape': "
    right = "(2, 3) 0 1 2 3 4 5"
    cases = [
        (saved(values.astype(type, order), version), right)
        for type in ("<i4", ">i4")
        for order in "CF"
        for version in ((1, 0), (2, 0), (3, 0))
    ]
    cases += [
        (with_header(start + "(2L, 3L), }", data), right),
        (with_header('{"shape":(2,3),"fortran_order":False,"descr":"<i4"}', data), right),
        (saved(np.array(7, "int32")), "() 7"),
        (saved(np.zeros((2, 0), "int32")), "(2, 0)"),
        (saved(np.zeros(2, [("xi4", "<f4")])), "holds records"),
        (saved(np.zeros((1,) * 9, "int32")), "more than 8 axes"),
        (saved(np.array(["text"])), "of type U4, not i4"),
        (archive.getvalue(), ".npz"),
        (whole[:6] + b"\4" + whole[7:], "version 4"),
        (with_header(start + f"(6, {10**30})}}", data), "not a .npy file"),
        (with_header(start + f"({10**12},)}}", data), "too short for its shape"),
        (with_header(start + f"({10**12}, {10**12})}}", data), "too large"),
        (with_header(start + "(" * 10**6), "not a .npy file"),
        (with_header(" " * (2 << 20)), "more than 1 MiB"),
    ]
    cases += [
        (whole[:size], "not a .npy file" if size < 6 else "too short") for size in range(len(whole))
    ]
    source = """
        #include <cuvee/array.hpp>
        #include <iostream>
        struct Thousands : std::numpunct<char> { std::string do_grouping() const { return "\\3"; } };
        int main(int count, char** files) {
          std::locale::global({std::locale(), new Thousands});
          cuvee::save("long.npy", cuvee::Array<int>({1234}));
          for (int index = 1; index < count; ++index, std::cout << '\\n') try {
            const auto array = cuvee::load<int>(files[index]);
            std::cout << array.shape();
            for (const int value : array.to_vector()) std::cout << ' ' << value;
          } catch (const cuvee::Error& error) {
            std::cout << error.what();
          }
        }
    """
    names = [cuvee.write(f"{FOLDER}/{n}.npy", contents) for n, (contents, _) in enumerate(cases)]
    lines = cuvee.output("run", cuvee.write("main.cu", source), "--", *names).splitlines()
    for line, (_, expected) in zip(lines, cases, strict=True):
        assert line == expected if expected[0] == "(" else expected in line
    assert np.load(cuvee.folder / "long.npy").shape == (1234,)
