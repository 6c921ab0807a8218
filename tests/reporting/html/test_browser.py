"""The report as a browser renders it."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def inspect_in_browser(directory):
    """Return the measurements of inspect.html. As root on Linux, the browser runs without a network."""
    page = Path(shutil.copy(Path(__file__).with_name("inspect.html"), directory))
    browser = (
        ["unshare", "--net", BROWSER, "--no-sandbox"] if sys.platform == "linux" and not os.geteuid() else [BROWSER]
    )
    options = [
        "--headless",
        "--allow-file-access-from-files",
        f"--user-data-dir={directory / 'profile'}",
        *OFFLINE_OPTIONS,
    ]
    process = subprocess.run([*browser, *options, "--dump-dom", page.as_uri()], capture_output=True, timeout=120)
    match = re.search(r"<output>(.+)</output>", process.stdout.decode())
    assert match, process.stderr
    return json.loads(html.unescape(match[1]))


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_mixed_partial_sweep_renders_correctly_and_user_markup_is_escaped(run_stub_sweep, tmp_path):
    caption = "</figcaption><script>document.title='hacked'</script><i>Ours</i>."
    sweep = run_stub_sweep({}, {}, failed=[0], tables={"main": {"caption": caption}})
    light, dark = inspect_in_browser(tmp_path)

    assert light["title"] == "mine · kpray report" and light["unexpectedElementCount"] == 0
    assert caption in light["text"] and "Document <i>1</i>" in light["text"]
    assert (
        f"cake. {sweep.injected_markup}" in light["text"] and f"MemoryError: {sweep.injected_markup}" in light["text"]
    )

    assert light["headings"] == ["Tables", "F1 against k", "Spread over seeds", "Examples", "Failures", "Provenance"]
    assert light["overflow"] == 0
    assert len(light["bands"]) == 1 and light["bands"][0] > 50
    assert light["dots"] == 5 + 2 * 2
    assert (light["gold"], light["boxes"], light["signs"]) == ("underline", ["solid", "dashed"], ['"✓"', '"✗"'])

    greens = [[int(color.split(",")[1]) for color in view["colors"]] for view in (light, dark)]
    assert [round((foreground - background) / 255) for foreground, background in greens] == [-1, 1]
