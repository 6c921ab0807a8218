"""Run each tutorial's code blocks in order, as one shell session."""

import os
import re
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
CODE_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def read_tutorial(name):
    return (REPOSITORY / "docs" / "tutorials" / f"{name}.md").read_text("utf-8")


def build_script(markdown):
    """Return a shell script that saves each block with a title, and runs each `sh` and `python` block."""
    commands = []
    for language, file_name, code in CODE_BLOCK.findall(markdown):
        if file_name:
            commands.append(f"cat > {file_name} <<'END'\n{code}END")
        elif language == "python":
            commands.append(f"python - <<'END'\n{code}END")
        elif language == "sh":
            commands.append(code)
        else:
            assert language == "text", f"a {language} block needs a title with its file name"
    return "\n".join(commands)


def run_tutorial(markdown, temporary_directory):
    """Return the tutorial's standard output. Its `mktemp` call creates a subdirectory of `temporary_directory`."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = subprocess.run(
        ["bash", "-euc", build_script(markdown)],
        cwd=REPOSITORY,
        env=os.environ | {"PATH": search_path, "TMPDIR": str(temporary_directory)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_sweep_tutorial_writes_its_tables(tmp_path, minilm):
    output = run_tutorial(read_tutorial("sweep"), tmp_path)

    assert "8 trained, 0 reused, 0 failed" in output
    assert "recall_mean" in output
    (results_directory,) = tmp_path.glob("*/results/notes")
    file_names = {path.name for path in results_directory.iterdir()}
    assert file_names >= {"detail.csv", "detail.tex", "detail.md", "report.html"}


def test_extractor_tutorial_reaches_its_stated_f1(tmp_path, minilm):
    markdown = read_tutorial("extractor")
    output = run_tutorial(markdown, tmp_path)

    expected_f1 = float(re.search(r"F1 should be about (\d+)", markdown)[1])
    actual_f1 = float(re.findall(r"^f1 +([\d.]+)$", output, re.MULTILINE)[-1])
    assert abs(actual_f1 - expected_f1) < 5
    assert "brake" in output.splitlines()[-1]
