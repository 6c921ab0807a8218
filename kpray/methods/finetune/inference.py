"""A fine-tuned tagger with fixed decoding settings, and its files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from kpray.corpora.document import Span
from kpray.engine.hardware import Hardware
from kpray.engine.serialization import load_tagger, save_tagger
from kpray.engine.tagger import Tagger
from kpray.engine.tokenization import WindowSplitter
from kpray.methods.common.decoding import TagSet
from kpray.methods.common.inference import TaggingPipeline
from kpray.methods.common.span_scores import SpanProbabilities


@dataclass(frozen=True, kw_only=True)
class TrainedTagger(TaggingPipeline):
    """The pipeline of a `Tagger` with greedy decoding. It is saved as `tagger/` and `tagger.json`."""

    tagger: Tagger
    tag_set: TagSet

    @classmethod
    def from_tagger(cls, tagger: Tagger, splitter: WindowSplitter, tag_set: TagSet) -> Self:
        def decode_logits(logits: Sequence[np.ndarray], threshold: float) -> list[tuple[Span, ...]]:
            return [tag_set.decode_greedy(rows, threshold) for rows in logits]

        probabilities = partial(SpanProbabilities, tag_set=tag_set)
        return cls(splitter, tagger.compute_logits, decode_logits, probabilities, tagger=tagger, tag_set=tag_set)

    def to_dict(self) -> dict[str, Any]:
        """Return the content of `tagger.json`, whose keys are a stored format."""
        settings = {"threshold": self.threshold, "mark_repeats": self.mark_repeats}
        return {"types": self.tag_set.types, "max_length": self.splitter.max_length, **settings}

    def save(self, directory: Path) -> None:
        save_tagger(self.tagger, self.splitter.tokenizer, directory / "tagger")
        (directory / "tagger.json").write_text(json.dumps(self.to_dict()))

    @classmethod
    def load(cls, directory: Path, hardware: Hardware, model_format: int) -> Self:
        """Read the files that `save` wrote. They are the same in every `model_format`."""
        tagger, tokenizer = load_tagger(directory / "tagger", hardware)
        stored = json.loads((directory / "tagger.json").read_bytes())
        pipeline = cls.from_tagger(tagger, WindowSplitter(tokenizer, stored["max_length"]), TagSet(stored["types"]))
        return replace(pipeline, threshold=stored["threshold"], mark_repeats=stored["mark_repeats"])
