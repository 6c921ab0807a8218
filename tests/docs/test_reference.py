"""Check the manual's prose against the code."""

import pkgutil
import re
from pathlib import Path

import pytest

from kpray.corpora.catalog import CATALOG
from kpray.methods import METHODS
from kpray.metrics import COMPUTED_METRICS
from kpray.sampling import SAMPLERS
from kpray.sweep.registry import Registry

REPOSITORY = Path(__file__).parents[2]
NAMES_BY_PAGE = {
    "corpora.md": CATALOG,
    "methods.md": METHODS,
    "metrics.md": COMPUTED_METRICS,
    "samplers.md": SAMPLERS,
    "settings.md": Registry().fields,
}


@pytest.mark.parametrize("page", NAMES_BY_PAGE)
def test_reference_page_names_every_component(page):
    text = (REPOSITORY / "docs" / "reference" / page).read_text("utf-8")
    missing_names = [name for name in NAMES_BY_PAGE[page] if f"`{name}`" not in text]
    assert not missing_names, f"add {missing_names} to docs/reference/{page}"


def test_python_names_and_paths_in_the_manual_exist():
    pages = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *REPOSITORY.glob("docs/**/*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    for dotted_name in set(re.findall(r"`(kpray(?:\.\w+)+)[`(]", text)) - {"kpray.json"}:
        pkgutil.resolve_name(dotted_name)
    paths = re.findall(r"`((?:benchmarks|deploy|docs|examples|kpray|tests)/[\w./-]*)`", text)
    assert [path for path in paths if not (REPOSITORY / path).exists()] == []
