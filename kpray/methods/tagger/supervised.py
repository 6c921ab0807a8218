"""Training a tagger on all labelled documents, with the checkpoint selected by dev F1."""

from kpray.corpora.document import Document
from kpray.engine.hardware import Hardware
from kpray.methods.base import Evaluation, Prediction, Training
from kpray.methods.common.decoding import TagSet
from kpray.methods.common.inference import FittedTagger
from kpray.methods.common.training import build_training_report, create_checkpoint_callbacks
from kpray.methods.finetune.inference import TrainedTagger
from kpray.methods.finetune.training import TaggerLearner
from kpray.metrics.spans import compute_micro_scores


class SupervisedTagger(FittedTagger[TrainedTagger]):
    """A fitted tagger with Viterbi decoding."""

    def predict(self, evaluation: Evaluation) -> Prediction:
        decoding, logits = evaluation.decoding, self.get_logits(evaluation.documents)
        return Prediction(self.pipeline.tag_set.decode_viterbi(logits, decoding.span_cost, decoding.outside_bias))

    def _get_cache_key(self, document: Document) -> Document:
        """Encode duplicate texts separately. Merging them would change the batches, and so the rounding of logits."""
        return document


def train_supervised_tagger(training: Training, hardware: Hardware) -> SupervisedTagger:
    options, documents, dev = training.options, training.picks, training.dev
    tag_set = TagSet.from_documents(documents, options.tagging)
    learner, step_count = TaggerLearner(training, hardware, documents, tag_set), options.count_steps(len(documents))

    def compute_dev_f1() -> float:
        return compute_micro_scores((document.spans for document in dev), learner.pipeline.predict_spans(dev)).f1

    device = learner.tagger.offload_device
    checkpoints = create_checkpoint_callbacks(compute_dev_f1, dev, options.check_every, step_count, device)
    report = build_training_report(learner.fit(documents, step_count, checkpoints), checkpoints)
    learner.tagger.release_training_state()
    return SupervisedTagger(learner.pipeline, training, len(tag_set.names), report)
