"""The limits in docs/running.md, running out of memory, and long runs."""

import pytest

START = "#define F(a) a\ntemplate <class> struct T {};\nint main(int x, char**) {\n"
# Each is a function of the depth, with a depth that is just within the limits.
NESTED = {
    "parentheses": (lambda n: "x = " + "(" * n + "x" + ")" * n + ";", 1990),
    "macros": (lambda n: "x = " + "F(" * n + "x" + ")" * n + ";", 500),
    "sum": (lambda n: "x = x" + " + 0" * n + ";", 19900),
    "signs": (lambda n: "x = " + "~~" * n + "x;", 9900),
    "templates": (lambda n: "using U = " + "T<" * n + "int" + "> " * n + ";", 9900),
    "else": (lambda n: "if (0) x = 0; else " * n + ";", 1000),
}


@pytest.mark.parametrize(("statement", "depth"), NESTED.values(), ids=NESTED)
def test_nesting(cuvee, statement, depth):
    cuvee.write("within.cpp", f"{START}{statement(depth)} return x + 6; }}")
    assert cuvee("run", "-w", "within.cpp").returncode == 7
    cuvee.write("beyond.h", f"{START}{statement(10**5)} }}\n")
    errors = cuvee.error("run", "-w", cuvee.write("beyond.cpp", '#include "beyond.h"\n'))
    assert "beyond.h:4:" in errors and "more than 2000" in errors


def test_long_is_not_deep(cuvee):
    count = 25000
    source = "".join(f"void f{n}(); namespace {{}} " for n in range(count))
    source += "namespace {} " * count + "int table[] = {" + "-1, " * count + "};\n"
    source += "int main() { " + "{} " * count + "return table[7] + 8; }"
    assert cuvee("run", cuvee.write("long.cpp", source)).returncode == 7


def test_nesting_in_cells(cuvee):
    cells = ["int x = 42;", "#define F(a) a", "template <class> struct T {};"]
    cells += [statement(10**5) for statement, _ in NESTED.values()]
    cells += ["while (x) " * 10**5 + ";", "namespace a {" * 10**5 + "}" * 10**5, "x"]
    result = cuvee("repl", stdin="\n".join(cells))
    assert result.stdout == "42\n"
    assert result.stderr.count("more than 2000") == len(NESTED) + 2


def test_cells_do_not_count_against_each_other(cuvee):
    cells = ["int x = 42;", *["~~" * 4000 + "x"] * 4]
    assert cuvee.output("repl", stdin="\n".join(cells)) == "42\n" * 4


def test_a_cell_of_very_many_lines(cuvee):
    """Reading all of it again at each line would outlast the time allowed for a command."""
    count = 200_000
    text = "/*\n" + "a comment\n" * count + "*/ const char table[] = {\n" + "1,\n" * count + "};\n"
    assert cuvee.output("repl", stdin=text + "sizeof table") == f"{count}\n"


def test_inline_ptx(cuvee):
    problems = {
        "{" * 10**5: "more than 256 scopes",
        ".reg .b32 r<4000>;" * 10**3: "more than 65536 registers",
        "mov" + ".b32" * 10**5: "more than 1024 characters",
        "mov.b32 %0, {" + "1, " * 10**5: "more than 256 operands",
        "mov.b32 %0, " + "{" * 10**5: "cannot read the PTX",
    }
    cells = "".join(
        f'__global__ void k{n}(int* p) {{ asm("{code}" : "=r"(*p)); }} k{n}<<<1, 1>>>(nullptr);\n'
        for n, code in enumerate(problems)
    )
    errors = cuvee("repl", stdin=cells).stderr
    assert [message for message in problems.values() if message not in errors] == []


def test_out_of_memory(cuvee, root):
    assert "cases passed" in cuvee.output("run", root / "tests/library/out_of_memory.cu")


def test_out_of_memory_in_cells(cuvee):
    cells = """
        std::vector<char> kept(3, 42);
        std::vector<char> kept(1L << 50);
        kept.resize(1L << 50);
        void* memory; cudaMalloc(&memory, 1L << 50)
        int(kept.back())
    """
    result = cuvee("repl", stdin=cells)
    assert "MemoryAllocation" in result.stdout and result.stdout.endswith("\n42\n")
    assert result.stderr.count("of type std::bad_alloc") == 2


def test_launches_leak_nothing(cuvee, root):
    assert cuvee.output("run", root / "tests/library/many_launches.cu", "--", 5000) == "0 0\n"
