"""The pretrained networks that ship in the package, and the choice of one that never saw the target's labels."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import numpy as numpy_format
from safetensors import torch as torch_format

from kpray.methods.span_ranker import PRETRAINING_CORPORA
from kpray.methods.span_ranker.network import PhraseNetwork

WEIGHTS_DIRECTORY = Path(__file__).with_name("pretrained")
DOCUMENT_KEYS_FILE = "documents.safetensors"
DEFAULT_FINGERPRINT_FILE = "default.txt"
NO_CORPUS = "none"  # The network that leaves out no corpus is stored under this name.


class PretrainedNetwork(NamedTuple):
    """A network, its pretraining corpora, and whether it was trained on the vectors of the encoder in use."""

    network: PhraseNetwork
    corpora: Sequence[str]
    uses_vectors: bool


def select_pretraining_corpora(document_keys: Collection[int]) -> tuple[str, ...]:
    """Return the pretraining corpora, without the one that has the most of the target's documents, if one has any.

    A corpus is recognized by its text, so that a copy under another name is left out too.
    """
    keys, corpora = (
        np.array(list(document_keys), np.uint64),
        numpy_format.load_file(WEIGHTS_DIRECTORY / DOCUMENT_KEYS_FILE),
    )
    counts = {NO_CORPUS: 0} | {name: int(np.isin(keys, corpora[name]).sum()) for name in PRETRAINING_CORPORA}
    held_out = max(counts, key=counts.__getitem__)
    return tuple(name for name in PRETRAINING_CORPORA if name != held_out)


@lru_cache(maxsize=2)
def load_network(fingerprint: str, corpora: tuple[str, ...]) -> PretrainedNetwork:
    """Return the network that was trained on `corpora` with the encoder of `fingerprint`, or else the default one's."""
    uses_vectors = (WEIGHTS_DIRECTORY / f"{fingerprint}.safetensors").exists()
    stem = fingerprint if uses_vectors else (WEIGHTS_DIRECTORY / DEFAULT_FINGERPRINT_FILE).read_text().strip()
    [held_out] = PRETRAINING_CORPORA.keys() - corpora or [NO_CORPUS]
    tensors = torch_format.load_file(WEIGHTS_DIRECTORY / f"{stem}.safetensors")
    prefix = f"{held_out}/"
    state = {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
    return PretrainedNetwork(PhraseNetwork.from_state(state), corpora, uses_vectors)


def save_networks(fingerprint: str, networks: Mapping[str, PhraseNetwork], is_default: bool) -> None:
    """Write one encoder's `networks`, which are keyed by the corpus that they leave out, in fp16."""
    states = {held_out: network.state_dict() for held_out, network in networks.items()}
    tensors = {f"{name}/{key}": tensor.half() for name, state in states.items() for key, tensor in state.items()}
    (WEIGHTS_DIRECTORY / f"{fingerprint}.safetensors").write_bytes(torch_format.save(tensors))
    if is_default:
        (WEIGHTS_DIRECTORY / DEFAULT_FINGERPRINT_FILE).write_text(f"{fingerprint}\n")


def save_document_keys(keys_by_corpus: Mapping[str, Collection[int]]) -> None:
    """Write the keys of all documents of each pretraining corpus."""
    arrays = {name: np.array(sorted(keys), np.uint64) for name, keys in keys_by_corpus.items()}
    (WEIGHTS_DIRECTORY / DOCUMENT_KEYS_FILE).write_bytes(numpy_format.save(arrays))
