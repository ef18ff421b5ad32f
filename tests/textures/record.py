"""Records a GPU's answers: `python tests/textures/record.py`, on a machine with nvcc."""

import lzma
import subprocess
import tempfile
from pathlib import Path

from cases import all_cases

FOLDER = Path(__file__).parent
PROGRAM = FOLDER / "lookups.cu"
ANSWERS = FOLDER / "answers.xz"


def answers_of(command, cases, **settings):
    questions = b"".join(case.pack() for case in cases)
    return subprocess.run(
        command, input=questions, stdout=subprocess.PIPE, check=True, **settings
    ).stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "lookups"
        subprocess.run(["nvcc", "-arch=native", "-o", program, PROGRAM], check=True)
        ANSWERS.write_bytes(lzma.compress(answers_of([program], all_cases())))
