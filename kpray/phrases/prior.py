"""The feature weights that apply before any target label is seen. `python -m benchmarks.prior` fits them."""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

import numpy as np

PRIOR_PATH = Path(__file__).with_name("prior.json")
PRIOR_BIAS = -6.0  # This is the log-odds of a candidate with average features.

# These features have another key in prior.json.
_STORED_KEYS = {"position_range": "spread", "rarest_word_ratio": "share_of_its_words", "clipped_frequency": "known"}
_STORED_KEYS |= {"inflection_ratio": "usual_number", "start_rate": "opening_rate", "end_rate": "closing_rate"}
_STORED_KEYS |= {"start_fraction": "opening", "end_fraction": "closing"}


def get_prior_weights(feature_names: Iterable[str], embedded: bool) -> np.ndarray:
    """Return the weight of each standardized feature in `feature_names`.

    There are two priors. `embedded` selects the one that also has the vote and embedding features.
    """
    weights = _read_prior()["embedded" if embedded else "lexical"]
    return np.array([weights[_STORED_KEYS.get(name, name)] for name in feature_names], np.float32)


def save_prior_weights(weights: Mapping[str, float], embedded: bool) -> None:
    """Replace the prior that `embedded` selects in prior.json with `weights`, which is keyed by feature name."""
    stored_weights = {_STORED_KEYS.get(name, name): weight for name, weight in weights.items()}
    _read_prior()["embedded" if embedded else "lexical"] = stored_weights
    PRIOR_PATH.write_text(json.dumps(_read_prior(), indent=1) + "\n")


@cache
def _read_prior() -> dict[str, dict[str, float]]:
    return json.loads(PRIOR_PATH.read_bytes())
