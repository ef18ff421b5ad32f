"""The code in README.md and docs/ runs, and does what the text says.

A page's blocks of one language run in order, in one process. Their `prints` comments are the whole
of the expected output, as are the lines between the prompts `cuvee>` and `$`. A block that begins
with a comment such as `// main.cu` is a file for the page's commands.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FILE_NAME = re.compile(r"// (\w+\.\w+)\n")


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for name, text in found if re.fullmatch(language, name)]


def cells(page):
    return [text for text in blocks(page, "cpp") if not FILE_NAME.match(text)]


def pages(having):
    return pytest.mark.parametrize("page", [*filter(having, PAGES)], ids=lambda page: page.stem)


def split_transcript(text, prompt):
    lines = text.splitlines()
    typed = [line.removeprefix(prompt) for line in lines if line.startswith(prompt)]
    return "\n".join(typed) + "\n", [line for line in lines if not line.startswith(prompt)]


def stated_output(text):
    return re.findall(r"(?://|#) prints (.*)", text)


def run(cuvee, *command):
    settings = {**cuvee.environment, "JUPYTER_DATA_DIR": str(cuvee.folder)}
    return subprocess.run(
        command,
        cwd=cuvee.folder,
        env=settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )


@pages(cells)
def test_cells(on_device, page):
    typed, expected = "", []
    for text in cells(page):
        is_transcript = text.startswith("cuvee> ")
        code, output = (
            split_transcript(text, "cuvee> ") if is_transcript else (text, stated_output(text))
        )
        typed += code
        expected += output
    result = on_device("repl", stdin=typed)
    printed = [line for line in result.stdout.splitlines() if not line.startswith("a widget for")]
    assert (result.stderr, printed) == ("", expected)


@pages(lambda page: blocks(page, "python"))
def test_python(cuvee, page):
    text = "\n".join(blocks(page, "python"))
    result = run(cuvee, sys.executable, cuvee.write("page.py", text))
    assert (result.stderr, result.stdout.splitlines()) == ("", stated_output(text))


@pages(lambda page: blocks(page, "console"))
def test_transcripts_of_the_shell(cuvee, page):
    for text in blocks(page, "cpp"):
        if name := FILE_NAME.match(text):
            cuvee.write(name[1], text)
    for text in blocks(page, "console"):
        commands, expected = split_transcript(text, "$ ")
        assert run(cuvee, "bash", "-c", "exec 2>&1\n" + commands).stdout.splitlines() == expected


def commands(page):
    """Those of `cuvee` itself. The rest build, install or measure, or have tests of their own."""
    text = "".join(blocks(page, "sh")).replace("./dev run", "cuvee run").replace("./dev exec ", "")
    return re.findall(r"^cuvee\b[^\[\n]*$", text, re.MULTILINE)


@pages(commands)
def test_commands(cuvee, page):
    (cuvee.folder / "examples").symlink_to(ROOT / "examples")
    for command in commands(page):
        result = run(cuvee, "bash", "-c", command)
        assert result.returncode == 0, f"{command}\n{result.stderr}"


@pages(None)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for path in re.findall(r"(?<![\w/.])(?:bench|examples|src|tests|tools)/[\w/.-]*\w", text):
        assert (ROOT / path).exists()
    prose = re.sub(r"```.*?```|`.*?`", "", text, flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pages(None)
def test_no_code_escapes_by_its_label(page):
    assert blocks(page, "cpp|python|console|sh|text") == blocks(page, ".*")
