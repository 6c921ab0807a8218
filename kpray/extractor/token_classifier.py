"""A standard transformers token classifier, which loads without kpray, and its model card."""

import json
import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer, PreTrainedModel

from kpray.corpora.document import Span
from kpray.engine.pretrained import guard_model_loading
from kpray.engine.serialization import save_tagger
from kpray.engine.tagger import Tagger
from kpray.engine.tokenization import WindowSplitter
from kpray.methods.common.decoding import TagSet

_MODEL_CARD = """\
---
library_name: transformers
pipeline_tag: token-classification
tags: [keyphrase-extraction, kpray]
---

# Keyphrase tagger

A `{model_type}` token classifier, written by kpray {version}. It needs only transformers.

```python
from transformers import pipeline

tagger = pipeline("token-classification", "PATH_OF_THIS_DIRECTORY", aggregation_strategy="{strategy}", stride={stride})
text = "Your text."
print([text[entity["start"] : entity["end"]].strip() for entity in tagger(text)])
```

Without `stride`, the pipeline ignores everything after the first {max_length} tokens.

## Labels

{labels}

## Training and evaluation

{facts}

## Limits

The model suits texts like those it was trained on. Its weights may reveal parts of those texts. The licence of the
encoder that it started from applies.
"""


@dataclass(frozen=True)
class TokenClassifier:
    """A model and a tokenizer for transformers' pipeline.

    Attributes:
        aggregation_strategy: "first" labels whole words. "simple" labels tokens, so a span can end inside a word.
        facts: Sentences for the model card, on the training and the scores.
    """

    model: PreTrainedModel
    tokenizer: Any
    aggregation_strategy: str
    facts: Sequence[str] = ()

    @classmethod
    def from_tagger(cls, tagger: Tagger, splitter: WindowSplitter, tag_set: TagSet, threshold: float) -> Self:
        """Copy `tagger`, and add `threshold` to the bias of O, so that each token's best label is the prediction."""
        label_ids = {name: index for index, name in enumerate(tag_set.names)}
        options: dict[str, Any] = {"id2label": dict(enumerate(tag_set.names)), "label2id": label_ids}
        with tempfile.TemporaryDirectory() as directory, guard_model_loading(directory):
            save_tagger(tagger, splitter.tokenizer, Path(directory))
            model = AutoModelForTokenClassification.from_pretrained(directory, dtype=torch.float32, **options)
            tokenizer = AutoTokenizer.from_pretrained(directory, model_max_length=splitter.max_length)
        model.classifier.load_state_dict(tagger.head.state_dict())
        model.classifier.bias.data[0] += threshold
        return cls(model, tokenizer, "first" if has_word_boundaries(splitter) else "simple")

    @property
    def stride(self) -> int:
        """The number of tokens by which the windows of a long text overlap."""
        return self.tokenizer.model_max_length // 8

    def predict_character_spans(self, texts: Sequence[str], device: str) -> list[list[Span]]:
        """Return the spans that the pipeline in the model card finds in each of `texts`."""
        from transformers import pipeline  # Its import takes seconds.

        options: dict[str, Any] = {"aggregation_strategy": self.aggregation_strategy, "stride": self.stride}
        with guard_model_loading(""):
            tagger = pipeline("token-classification", self.model, tokenizer=self.tokenizer, device=device, **options)
            return [[_convert_entity(text, entity) for entity in tagger(text)] for text in texts]

    def save(self, directory: Path) -> None:
        """Write the model, the tokenizer and the model card."""
        with guard_model_loading(str(directory)):
            self.model.save_pretrained(directory)
            self.tokenizer.save_pretrained(directory)
        labels = json.dumps(list((self.model.config.id2label or {}).values()), ensure_ascii=False)
        card = _MODEL_CARD.format(
            model_type=self.model.config.model_type,
            version=version("kpray"),
            strategy=self.aggregation_strategy,
            stride=self.stride,
            max_length=self.tokenizer.model_max_length,
            labels=textwrap.indent(labels, "    "),  # In an indented code block, no label is read as markup.
            facts="\n".join(f"- {fact}" for fact in self.facts),
        )
        (directory / "README.md").write_text(card, encoding="utf-8")


def has_word_boundaries(splitter: WindowSplitter) -> bool:
    """Return whether transformers' pipeline can group the tokens of `splitter` into words, as for WordPiece."""
    return type(splitter.tokenizer.backend.backend_tokenizer.model).__name__ == "WordPiece"


def _convert_entity(text: str, entity: Mapping[str, Any]) -> Span:
    """Some tokenizers include the preceding space in a token's offsets."""
    end = entity["end"]
    return Span(end - len(text[entity["start"] : end].lstrip()), end, entity["entity_group"])
