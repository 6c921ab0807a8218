"""The baseline of `benchmarks.search`: `Trainer.hyperparameter_search` with Optuna's TPE and median pruning.

It has kpray's documents, loss weights, optimizer settings, decoding and scoring. It is tuned:
batches are grouped by length, dev documents are sorted by length, the checkpoint is read once, nothing is saved, and
TPE and pruning start early. The first seed is scored after each epoch, and pruning it also skips the second.
"""

import copy
import statistics
import tempfile
from pathlib import Path

import optuna
import torch
from transformers import (
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    PrinterCallback,
    Trainer,
    TrainingArguments,
)

from benchmarks import search_workload as workload
from kpray.engine.hardware import Hardware
from kpray.methods.common.decoding import TagSet, add_repeated_phrases
from kpray.metrics.spans import compute_micro_scores

IGNORED_LABEL = -100
FIRST_CONFIGURATION = {"learning_rate": 2e-4, "epochs": 9, "batch_size": 4}  # kpray's defaults at k = 20.
TPE_STARTUP_COUNT = 4  # As in kpray, whose module would add the import of Ray to this process.


class SeedAveragingTrainer(Trainer):
    """Makes the objective of a trial the mean dev F1 over the seeds, and records each trial in `search_log`."""

    search_log: workload.SearchLog

    def train(self, resume_from_checkpoint=None, trial=None):
        first_seed, *other_seeds = workload.MODEL_SEEDS
        self.args.seed, self.args.eval_strategy, scores = first_seed, "epoch", []
        try:
            super().train(trial=trial)
            scores.append(self.objective)
            for self.args.seed in other_seeds:
                self.args.eval_strategy = "no"
                super().train()
                scores.append(self.evaluate()["eval_f1"])
            self.objective = statistics.fmean(scores)
        finally:
            if self.search_log.add_configuration(trial.params, self.objective if scores else None):
                trial.study.stop()

    def _get_eval_sampler(self, eval_dataset):
        """Keep the order of the dev documents, which `group_by_length` would shuffle."""
        return torch.utils.data.SequentialSampler(eval_dataset)


def encode_document(document, tokenizer, tag_set: TagSet) -> dict:
    """Return the token IDs of `document`, with each word's label on its first token."""
    encoded = tokenizer(list(document.words), is_split_into_words=True, truncation=True, max_length=512)
    word_indices, word_labels = encoded.word_ids(), tag_set.encode_labels(document).tolist()
    labels = [
        word_labels[word] if word is not None and word != previous else IGNORED_LABEL
        for previous, word in zip([None, *word_indices], word_indices, strict=False)
    ]
    return {"input_ids": encoded["input_ids"], "labels": labels}


def suggest_arguments(trial: optuna.Trial) -> dict:
    return {
        "learning_rate": trial.suggest_float("learning_rate", *workload.LEARNING_RATE_RANGE, log=True),
        "num_train_epochs": trial.suggest_int("epochs", *workload.EPOCH_RANGE),
        "per_device_train_batch_size": trial.suggest_categorical("batch_size", workload.BATCH_SIZES),
    }


def search_with_trainer(log: workload.SearchLog, seed: int, directory: Path, starts_at_defaults: bool) -> None:
    """Search until `log` says to end. With `starts_at_defaults`, the first configuration is that of kpray's TPE."""
    training, hardware = workload.build_jobs(directory, {})[0].training, Hardware.detect(threads=1)
    options, tag_set = training.options, TagSet.from_documents(training.picks)
    tokenizer = AutoTokenizer.from_pretrained(training.model.folder())
    pretrained = AutoModelForTokenClassification.from_pretrained(training.model.folder(), num_labels=len(tag_set.names))
    dev = sorted(training.dev, key=lambda document: len(encode_document(document, tokenizer, tag_set)["labels"]))
    label_weights = torch.tensor([1.0, *[options.keyphrase_weight] * (len(tag_set.names) - 1)])

    def create_model():
        model = copy.deepcopy(pretrained)
        torch.nn.init.normal_(model.classifier.weight, std=0.02)
        return model

    def compute_loss(outputs, labels, num_items_in_batch=None):
        return torch.nn.functional.cross_entropy(outputs.logits.flatten(0, 1).float(), labels.flatten(), label_weights)

    def compute_metrics(prediction):
        spans = []
        for document, logits, labels in zip(dev, prediction.predictions, prediction.label_ids, strict=True):
            spans.append(add_repeated_phrases(document, tag_set.decode_greedy(logits[labels != IGNORED_LABEL])))
        return {"f1": compute_micro_scores((document.spans for document in dev), spans).f1}

    with tempfile.TemporaryDirectory() as output_directory:
        arguments = TrainingArguments(
            output_directory,
            per_device_eval_batch_size=4,
            warmup_steps=options.warmup,
            adam_epsilon=options.adam_epsilon,
            train_sampling_strategy="group_by_length",
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
            bf16=hardware.precision == "bf16",
        )
        trainer = SeedAveragingTrainer(
            args=arguments,
            model_init=create_model,
            data_collator=DataCollatorForTokenClassification(tokenizer),
            train_dataset=[encode_document(document, tokenizer, tag_set) for document in training.picks],
            eval_dataset=[encode_document(document, tokenizer, tag_set) for document in dev],
            compute_loss_func=compute_loss,
            compute_metrics=compute_metrics,
        )
        trainer.remove_callback(PrinterCallback)
        trainer.search_log = log
        study = optuna.create_study(storage=(storage := optuna.storages.InMemoryStorage()), direction="maximize")
        if starts_at_defaults:
            study.enqueue_trial(FIRST_CONFIGURATION)
        trainer.hyperparameter_search(
            suggest_arguments,
            compute_objective=lambda metrics: metrics["eval_f1"],
            n_trials=100,
            direction="maximize",
            backend="optuna",
            storage=storage,
            study_name=study.study_name,
            load_if_exists=True,
            sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=TPE_STARTUP_COUNT),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=1),
        )
