"""Runs programs, and measures their time and memory."""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

type Command = Sequence[str | Path]


class BenchmarkError(Exception):
    """A program failed or gave a wrong result."""


class UnavailableError(Exception):
    """This machine lacks something; the message says what."""


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_megabytes: float  # of the largest process, children included


def find_program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise UnavailableError(f"`{name}` is not on PATH")
    return path


def execute(command: Command, environment: Mapping[str, str] | None = None) -> Finished:
    """Runs `command` with `environment` added to this process's own."""
    words = [str(word) for word in command]
    variables = {**os.environ, **(environment or {})}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        try:
            process = subprocess.Popen(words, stdout=output, stderr=errors, env=variables)
        except OSError as error:
            raise BenchmarkError(f"cannot start `{words[0]}`: {error.strerror}") from error
        # Unlike Popen.wait, wait4 reports this child's peak memory.
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise BenchmarkError(
                f"`{shlex.join(words)}` ended with status {process.returncode}\n"
                f"{output.read()}{errors.read()}".rstrip()
            )
        return Finished(output.read(), seconds, usage.ru_maxrss * 1024 / 1e6)
