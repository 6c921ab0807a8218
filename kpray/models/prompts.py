"""The prompt that an embedder expects before each text."""

import re
from pathlib import Path, PurePath

from kpray.models.layout import read_config

_SYMMETRIC_PROMPT_NAMES = ("clustering", "sts", "sentence_similarity")
_DOCUMENT_PROMPT_NAMES = ("document", "passage", "corpus")
_E5_NAME = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?", re.IGNORECASE)
_E5_PREFIX = "query: "  # E5's model card prescribes it for clustering and similarity.


def read_default_prompt(directory: Path) -> str:
    """Return the prompt that sentence-transformers prepends when it is given none."""
    prompts, default_name = _read_prompts(directory)
    return prompts.get(default_name or "", "")


def select_prefix(model_name: str, directory: Path) -> str:
    """Return the model's prompt for comparing texts with each other, or "" if it has none.

    A query prompt alone is not used: such a model embeds documents without a prompt.
    """
    prompts, default_name = _read_prompts(directory)
    if default_name:
        return prompts.get(default_name, "")
    prompts = {name.lower(): prompt for name, prompt in prompts.items() if prompt}
    for name in _SYMMETRIC_PROMPT_NAMES:
        if name in prompts:
            return prompts[name]
    document_prompt = next((prompts[name] for name in _DOCUMENT_PROMPT_NAMES if name in prompts), "")
    has_e5_prompts = (prompts.get("query"), document_prompt) == (_E5_PREFIX, "passage: ")
    return _E5_PREFIX if has_e5_prompts or _has_e5_name(model_name, directory) else document_prompt


def _read_prompts(directory: Path) -> tuple[dict[str, str], str | None]:
    if not (directory / "modules.json").exists():  # Without it, sentence-transformers ignores the configuration.
        return {}, None
    config = read_config(directory / "config_sentence_transformers.json")
    prompts = {name: prompt or "" for name, prompt in (config.get("prompts") or {}).items()}
    return prompts, config.get("default_prompt_name")


def _has_e5_name(model_name: str, directory: Path) -> bool:
    """Check the model's name, the name in its config.json, and the repository of a path in the hub cache."""
    names = [model_name, str(read_config(directory / "config.json").get("_name_or_path"))]
    if directory.parent.name == "snapshots":
        names.append(directory.parent.parent.name.replace("--", "/"))
    return any(_E5_NAME.fullmatch(PurePath(name).name) for name in names)
