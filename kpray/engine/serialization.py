"""Saving a tagger as a transformers encoder directory with an additional file for its head."""

from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file

from kpray.engine.hardware import Hardware
from kpray.engine.layers import PartlyTrainedEmbedding
from kpray.engine.pretrained import disable_transformers_logging, load_pretrained
from kpray.engine.tagger import Tagger
from kpray.engine.tokenization import WindowTokenizer

HEAD_FILE = "head.safetensors"
_WORD_CONTEXT_KEY = "word_context"  # If the head's metadata lacks this key, training tokenized each word in isolation.


def save_tagger(tagger: Tagger, tokenizer: WindowTokenizer, directory: Path) -> None:
    """Write `tagger` to `directory` in its compute precision, so that it predicts the same after loading."""
    model = tagger.encoder.model
    weights = model.state_dict()
    for name, module in model.named_modules(remove_duplicate=False):  # T5 and BART list the table under several names.
        if isinstance(module, PartlyTrainedEmbedding):
            weights[f"{name}.weight"] = module.build_full_table()
    with disable_transformers_logging():
        model.save_pretrained(directory, state_dict={name: weight.cpu().clone() for name, weight in weights.items()})
        tokenizer.backend.save_pretrained(directory)
    head = {name: weight.cpu().clone() for name, weight in tagger.head.state_dict().items()}
    save_file(head, directory / HEAD_FILE, {_WORD_CONTEXT_KEY: "true"} if tokenizer.uses_word_context else None)


def load_tagger(directory: Path, hardware: Hardware) -> tuple[Tagger, WindowTokenizer]:
    """Return the tagger that `save_tagger` wrote, for inference only, and the tokenizer of its training."""
    encoder = load_pretrained.__wrapped__(str(directory), hardware)  # Bypass the cache: the files may have changed.
    head = load_file(directory / HEAD_FILE)
    tagger = Tagger(encoder, len(head["bias"]), 0, hardware, frozen="encoder")
    tagger.head.load_state_dict(head)
    tagger.release_training_state()
    with safe_open(directory / HEAD_FILE, "pt") as file:
        return tagger, WindowTokenizer(encoder.tokenizer.backend, _WORD_CONTEXT_KEY in (file.metadata() or {}))
