"""Turning any trained model into a token classifier, and measuring the F1 that this costs.

A tagger with a WordPiece tokenizer is copied. With other tokenizers, transformers cannot find a word's first token, so
the tagger is trained further to label every token. Any other model is distilled into a student encoder.
"""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import load_file

from kpray.corpora.document import Document
from kpray.corpora.splitting import compute_fingerprint
from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import load_pretrained
from kpray.engine.serialization import HEAD_FILE, save_tagger
from kpray.extractor.distillation import MAX_LENGTH, InitialState, convert_to_character_spans, train_student
from kpray.extractor.student import CLASSIFIER_MODEL_TYPES, Student
from kpray.extractor.token_classifier import TokenClassifier, has_word_boundaries
from kpray.methods.base import ExportedModel, Training
from kpray.methods.common.decoding import TagSet
from kpray.methods.finetune.inference import TrainedTagger
from kpray.metrics.spans import compute_micro_scores
from kpray.phrases.statistics import limit_word_count

DISTILLATION_TOKENS, CONTINUATION_TOKENS = 250_000, 40_000  # The default lengths of the two kinds of training.
MAX_AGREEMENT_DOCUMENTS = 100
MIN_POOL_DOCUMENTS = 200  # With fewer unlabelled texts, a student learns little more than the labelled ones teach.

logger = logging.getLogger(__name__)


class _Result(NamedTuple):
    """The classifier, sentences on its origin, and the tagger that it was copied from."""

    classifier: TokenClassifier
    origin: str
    tagger: TrainedTagger


@dataclass(frozen=True)
class Conversion:
    """The conversion of `teacher`, which `training` gave, into a token classifier.

    `previous` is the conversion of a teacher with fewer labels. Continuing its student saves most of the training.
    """

    teacher: ExportedModel
    training: Training
    student: Student
    hardware: Hardware
    previous: "Conversion | None" = None

    def build_classifier(self, scores: dict[str, Any]) -> tuple[TokenClassifier, dict[str, Any]]:
        """Return the classifier with its model card, and `scores` with its `agreement_f1` if the pool allows one.

        Args:
            scores: The result of `compare_scores`, of this conversion or of one on a part of the labels, or no scores.
        """
        (classifier, origin, _), (_, held_out) = self._result, self._pool_split
        facts = [origin]
        if scores:
            facts.append(
                "Exact-span F1 on {held_out_documents:,} held-out labelled texts is {transformers_f1:.1f}, "
                "against {kpray_f1:.1f} for the kpray model.".format(**scores)
            )
        if held_out:
            agreement = self._compute_classifier_f1(self._label_documents(held_out))
            scores = scores | {"agreement_f1": agreement}
            facts.append(f"F1 against the kpray model's spans on {len(held_out)} held-out texts is {agreement:.1f}.")
        return replace(classifier, facts=facts), scores

    def compare_scores(self, documents: Sequence[Document]) -> dict[str, Any]:
        """Return the span F1 of the teacher and of transformers' pipeline on the held-out, labelled `documents`."""
        teacher_spans = self.teacher.predict_documents(documents).spans
        teacher_f1 = compute_micro_scores((document.spans for document in documents), teacher_spans).f1
        f1 = self._compute_classifier_f1(documents)
        return {"kpray_f1": teacher_f1, "transformers_f1": f1, "held_out_documents": len(documents)}

    def _compute_classifier_f1(self, documents: Sequence[Document]) -> float:
        texts = [document.text for document in documents]
        spans = self._result.classifier.predict_character_spans(texts, self.hardware.device)
        gold = (convert_to_character_spans(document, document.spans) for document in documents)
        return compute_micro_scores(gold, spans).f1

    @cached_property
    def _pool_split(self) -> tuple[list[Document], list[Document]]:
        """The pool's texts that are neither labelled nor in the dev split: those to train on, and a held-out tenth."""
        excluded = {compute_fingerprint(document.text) for document in (*self.training.picks, *self.training.dev)}
        pool = [document for document in self.training.unlabelled if compute_fingerprint(document.text) not in excluded]
        held_out_count = min(len(pool) // 10, MAX_AGREEMENT_DOCUMENTS)
        return pool[held_out_count:], pool[:held_out_count]

    @cached_property
    def _result(self) -> _Result:
        teacher = self.teacher
        if self.student.model or not isinstance(teacher, TrainedTagger):
            return self._distil()
        if teacher.tagger.encoder.model.config.model_type not in CLASSIFIER_MODEL_TYPES:
            return self._distil()
        if has_word_boundaries(teacher.splitter):
            arguments = teacher.tagger, teacher.splitter, teacher.tag_set, teacher.threshold
            origin = f"It is a tagger that was fine-tuned on {len(self.training.picks):,} labelled texts."
            return _Result(TokenClassifier.from_tagger(*arguments), origin, teacher)
        start = self._copy_state(teacher)._replace(options=self.training.options)
        return self._train(start, teacher.tag_set, self.student.token_count or CONTINUATION_TOKENS)

    def _distil(self) -> _Result:
        """Train a new student, or continue that of `self.previous` if it has the same labels."""
        tag_set = TagSet.from_documents([*self.training.picks, *self.training.source])
        token_count = self.student.token_count or DISTILLATION_TOKENS
        if self.previous and (previous := self.previous._result).tagger.tag_set.names == tag_set.names:
            token_count = token_count * CONTINUATION_TOKENS // DISTILLATION_TOKENS + 1
            result = self._train(self._copy_state(previous.tagger), tag_set, token_count)
            return result._replace(origin=f"{previous.origin} {result.origin.replace('It was', 'It was then')}")
        if (pool_size := len(self._pool_split[0])) < MIN_POOL_DOCUMENTS:
            logger.warning(f"Distillation has only {pool_size} unlabelled texts; a larger pool (--pool) loses less F1")
        model = self.student.resolve_model([*self.training.picks, *self.training.unlabelled])
        encoder = load_pretrained.__wrapped__(str(model.folder()), self.hardware)  # The teacher's stays in the cache.
        result = self._train(InitialState(encoder), tag_set, token_count)
        return (
            result
            if model.local_directory
            else result._replace(origin=f"It started from `{model.name}`. {result.origin}")
        )

    def _copy_state(self, source: TrainedTagger) -> InitialState:
        with tempfile.TemporaryDirectory() as directory:
            save_tagger(source.tagger, source.splitter.tokenizer, Path(directory))
            encoder, head = load_pretrained.__wrapped__(directory, self.hardware), load_file(Path(directory, HEAD_FILE))
        return InitialState(encoder, head=head)

    def _train(self, start: InitialState, tag_set: TagSet, token_count: int) -> _Result:
        labelled, callbacks = self.training.picks, self.training.callbacks
        pool = list(limit_word_count(self._pool_split[0], token_count // 2))
        logger.info(f"Training a token classifier on {len(labelled):,} labelled and {len(pool):,} unlabelled texts")
        documents = [*labelled, *self._label_documents(pool)]
        tagger, threshold = train_student(start, documents, tag_set, token_count, self.hardware, callbacks)
        origin = (
            f"It was trained on {len(labelled):,} labelled texts, and on {len(pool):,} that a kpray model labelled."
        )
        splitter = start.encoder.create_splitter(MAX_LENGTH)
        classifier = TokenClassifier.from_tagger(tagger, splitter, tag_set, threshold)
        return _Result(classifier, origin, TrainedTagger.from_tagger(tagger, splitter, tag_set))

    def _label_documents(self, documents: Sequence[Document]) -> list[Document]:
        pairs = zip(documents, self.teacher.predict_documents(documents).spans, strict=True)
        return [replace(document, spans=tuple(spans)) for document, spans in pairs]
