"""Loading a pretrained encoder and its tokenizer, which a process caches and never modifies."""

import copy
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForTextEncoding, AutoTokenizer, PreTrainedModel

from kpray.engine.encoder import get_position_offset
from kpray.engine.hardware import Hardware
from kpray.engine.memory import select_offload_device
from kpray.engine.random_state import RandomState
from kpray.engine.tokenization import WindowSplitter, WindowTokenizer
from kpray.errors import InputError
from kpray.models.tokenizer_files import has_undeclared_case, needs_word_context

_WEIGHTS_VARIANT = "kpray"
VARIANT_WEIGHTS_FILE = f"model.{_WEIGHTS_VARIANT}.safetensors"


@dataclass(frozen=True)
class Pretrained:
    """A read-only encoder and its tokenizer."""

    model: PreTrainedModel
    tokenizer: WindowTokenizer

    @property
    def hidden_size(self) -> int:
        return self.model.config.hidden_size

    @property
    def max_length(self) -> int:
        """The maximum number of tokens in a sequence, or 512 if the model declares no limit."""
        position_count = getattr(self.model.config, "max_position_embeddings", -1)
        return position_count - get_position_offset(self.model) if position_count > 0 else 512

    def create_splitter(self, max_length: int, truncate: bool = False) -> WindowSplitter:
        """Return a splitter whose windows exceed neither `max_length` nor the model's limit."""
        return WindowSplitter(self.tokenizer, min(max_length, self.max_length), truncate)

    def clone_model(self) -> PreTrainedModel:
        """Return new modules that share this model's memory. `MasterWeights` copies it before any write."""
        shared_weights = {id(weight): nn.Parameter(weight.data) for weight in self.model.parameters()}
        return copy.deepcopy(self.model, shared_weights)


@contextmanager
def disable_transformers_logging() -> Iterator[None]:
    """Hide transformers' warnings and progress bars, and restore the caller's settings afterwards."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    tqdm_hook = transformers.logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(tqdm_hook)


@contextmanager
def guard_model_loading(directory: str) -> Iterator[None]:
    """Load a model from `directory` silently, and without advancing the caller's random stream.

    Weights that the checkpoint omits, such as an unused pooler's, are initialized randomly.

    Raises:
        InputError: torch refused a pickle. Its own message would advise executing the file.
    """
    try:
        with disable_transformers_logging(), RandomState(0).activate():
            yield
    except pickle.UnpicklingError as error:
        match = re.search(r"GLOBAL ([\w.]+)", str(error))
        cause = f"refers to {match[1]}" if match else "is not a plain state dict"
        raise InputError(f"{directory}: a pytorch_model.bin {cause}, and kpray executes no pickled code") from None


def get_case_options(directory: str) -> dict[str, Any]:
    """Return the tokenizer arguments that stop a bare cased vocabulary, such as SpanBERT's, from being lower-cased."""
    return {"do_lower_case": False} if has_undeclared_case(Path(directory)) else {}


def get_variant_options(directory: str) -> dict[str, Any]:
    """Return the arguments that load an encoder inside a saved kpray model, whose weights are a named variant."""
    return {"variant": _WEIGHTS_VARIANT} if Path(directory, VARIANT_WEIGHTS_FILE).exists() else {}


def load_tokenizer(directory: str) -> Any:
    """Return the Hugging Face tokenizer in `directory`. It treats "[SEP]" in a document as ordinary text."""
    options = get_case_options(directory) | {"split_special_tokens": True}
    # Tokenizers that need word context either ignore this option or, like Qwen's, apply it inside words.
    if not needs_word_context(Path(directory)):
        options["add_prefix_space"] = True
    return AutoTokenizer.from_pretrained(directory, **options)


@lru_cache(maxsize=1)
def load_pretrained(directory: str, hardware: Hardware) -> Pretrained:
    """Load the encoder in `directory` in fp32, on the offload device of `hardware`. The last result is cached.

    Raises:
        ValueError: The checkpoint lacks weights that the encoder uses.
    """
    with guard_model_loading(directory):
        # T5's full model would need decoder inputs.
        is_t5 = AutoConfig.from_pretrained(directory).model_type in ("t5", "mt5", "umt5")
        model_class = AutoModelForTextEncoding if is_t5 else AutoModel
        options: dict[str, Any] = {"dtype": torch.float32, "output_loading_info": True}
        model, report = model_class.from_pretrained(directory, **options, **get_variant_options(directory))
        tokenizer = WindowTokenizer(load_tokenizer(directory))
    if missing_keys := sorted(name for name in report["missing_keys"] if "pooler" not in name):
        raise ValueError(f"the checkpoint lacks {len(missing_keys)} of the model's weights, such as {missing_keys[0]}")
    return Pretrained(model.to(select_offload_device(model.num_parameters(), hardware)), tokenizer)
