"""The interpreter, and long waits, on a terminal."""

import os
import time

import pexpect


def start(cuvee):
    settings = {**cuvee.environment, "TERM": "xterm", "XDG_STATE_HOME": str(cuvee.folder)}
    terminal = pexpect.spawn("cuvee", env=settings, encoding="utf-8", timeout=120)
    terminal.expect_exact("cuvee>")
    return terminal


def type_in(terminal, keys, *expected):
    terminal.send(keys)
    for text in expected:
        terminal.expect_exact(text)


def test_editing_completion_colour_and_history(cuvee):
    with start(cuvee) as terminal:
        type_in(terminal, "struct Long { int member_name = 41;\r", "...>")
        type_in(terminal, "} object;\r", "cuvee>")
        type_in(terminal, "obje\t.mem\t + 1\r", "\n42\r", "cuvee>")
        type_in(terminal, "unknown\r", "\033[1;31merror:", "cuvee>")
        type_in(terminal, "void abandoned() {\r", "...>")
        type_in(terminal, "\x03", "cuvee>")
        type_in(terminal, 'puts("in"); for (;;) {}\r', "\nin\r")
        type_in(terminal, "\x03", "interrupted", "cuvee>")
        type_in(terminal, "%rest\t\r", "\n", "cuvee>")
        type_in(terminal, "object.member_name\r", "\n41\r", "cuvee>")
        type_in(terminal, "* 111\x017 \r", "\n777\r", "cuvee>")
        type_in(terminal, "\x04", pexpect.EOF)
    assert terminal.exitstatus == 0
    with start(cuvee) as terminal:
        type_in(terminal, "\033[A\r", "\n777\r")


def write_slow_program(cuvee):
    """It compiles for as long as its header, a pipe, stays open."""
    cuvee.write("slow.c", 'int puts(const char*);\nint main() { puts(\n#include "word"\n); }')
    os.mkfifo(cuvee.folder / "word")
    return cuvee.folder / "word"


def test_a_long_compile_is_shown_and_then_wiped(cuvee):
    header = write_slow_program(cuvee)
    settings = {**cuvee.environment, "TERM": "xterm"}
    with pexpect.spawn(
        "cuvee run slow.c", cwd=cuvee.folder, env=settings, encoding="utf-8", timeout=120
    ) as terminal:
        terminal.expect(r"cuvee: compiling slow\.c \(\d+ s\)")
        header.write_text('"done"')
        terminal.expect_exact("\033[Kdone\r\n")


def test_a_pipe_is_told_nothing_of_a_long_compile(cuvee):
    header = write_slow_program(cuvee)
    with cuvee.start("run", "slow.c", TERM="xterm") as process:
        with header.open("w") as pipe:
            time.sleep(1.5)
            pipe.write('"done"')
        assert process.communicate() == ("done\n", "")
