"""kpray's engine beside the Transformers Trainer and the hardware's matrix-multiply rate. No Ray, no network.

python -m benchmarks.engine --shape roberta-base --no-trainer
"""

import argparse
import copy
import json
import tempfile
from collections.abc import Callable

import numpy as np
import torch
import transformers
from transformers import AutoModel, AutoModelForTokenClassification, PrinterCallback, TrainingArguments

from benchmarks.measure import measure_seconds
from benchmarks.shapes import SHAPES, make_documents
from kpray.engine.hardware import Hardware
from kpray.engine.memory import select_offload_device
from kpray.engine.optimizer import OptimizerConfig
from kpray.engine.pretrained import Pretrained
from kpray.engine.tagger import Example, Tagger
from kpray.engine.trainer import Trainer
from kpray.process import tune_allocators


def measure_device_seconds(function: Callable[[], object]) -> float:
    """Return the wall time of `function`, including the GPU work that it queues."""
    synchronize = torch.cuda.synchronize if torch.cuda.is_available() else torch.cpu.synchronize
    synchronize()
    return measure_seconds(lambda: (function(), synchronize()))


def measure_matmul_rate(hardware: Hardware) -> float:
    """Return the FLOP/s of a large square matrix product, as the median of 21 runs."""
    size = 8192 if hardware.on_gpu else 2048
    left, right = torch.randn(2, size, size, device=hardware.device, dtype=hardware.dtype)
    return 2 * size**3 / float(np.median([measure_device_seconds(lambda: left @ right.T) for _ in range(21)]))


def train_tagger(pretrained, hardware, training, batch_size, epochs):
    examples = [Example.from_window(window, labels, np.ones(3)) for window, labels in training]
    orders = [np.random.default_rng(epoch).permutation(len(examples)) for epoch in range(epochs)]
    starts = range(0, len(examples), batch_size)
    batches = [[examples[index] for index in order[start : start + batch_size]] for order in orders for start in starts]
    tagger = Tagger(pretrained, 3, 0, hardware, trained_ids=np.concatenate([example.ids for example in examples]))
    Trainer(tagger.weights, tagger.backward, OptimizerConfig(1e-5, 0.01, 1e-6), tagger.rng, len(batches)).fit(batches)
    tagger.release_training_state()
    return tagger


def time_kpray(pretrained, hardware, training, test, batch_size, epochs):
    """Return the seconds to train and to infer. Training includes copying the weights and capturing CUDA graphs."""
    taggers = []
    seconds = measure_device_seconds(
        lambda: taggers.append(train_tagger(pretrained, hardware, training, batch_size, epochs))
    )
    return seconds, measure_device_seconds(lambda: taggers[0].compute_logits([[window] for window, _ in test]))


def time_trainer(config, hardware, training, test, batch_size, epochs):
    """Return the same for the Trainer at the same precision, with its model already on the device."""

    def build_rows(labelled):
        return [{"input_ids": window.ids, "labels": np.array([-100, *labels, -100])} for window, labels in labelled]

    def collate(batch):
        def pad_column(name, value):
            return torch.nn.utils.rnn.pad_sequence([torch.from_numpy(row[name]) for row in batch], True, value)

        ids = pad_column("input_ids", config.pad_token_id)
        return {"input_ids": ids, "attention_mask": ids != config.pad_token_id, "labels": pad_column("labels", -100)}

    config = copy.deepcopy(config)
    config.num_labels = 3
    with torch.device(hardware.device):
        model = AutoModelForTokenClassification.from_config(config)
    with tempfile.TemporaryDirectory() as directory:
        arguments = TrainingArguments(
            directory,
            per_device_train_batch_size=batch_size,
            per_device_eval_batch_size=128 if hardware.on_gpu else 8,
            num_train_epochs=epochs,
            learning_rate=1e-5,
            bf16=hardware.precision == "bf16",
            use_cpu=not hardware.on_gpu,
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(model, arguments, collate, build_rows(training))
        trainer.remove_callback(PrinterCallback)
        return measure_device_seconds(trainer.train), measure_device_seconds(lambda: trainer.predict(build_rows(test)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="roberta-base")
    parser.add_argument("--work", nargs="+", default=["64,32,2"], metavar="K,BATCH,EPOCHS")
    parser.add_argument("--test", type=int, default=200, help="documents to infer")
    parser.add_argument("--precision", choices=["bf16", "fp32"])
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    parser.add_argument("--trainer", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()

    tune_allocators()
    config, hardware = SHAPES[options.shape], Hardware.detect(1, options.precision)
    with torch.device(hardware.device):
        model = AutoModel.from_config(config)
    pretrained = Pretrained(model.to(select_offload_device(model.num_parameters(), hardware)), None)
    # Only the encoder's linear layers count as work, on real tokens: not attention, padding or the optimizer.
    layers = model.layers if config.model_type == "modernbert" else model.encoder
    flop_per_token = 2 * sum(weight.numel() for weight in layers.parameters() if weight.ndim > 1)
    rate = measure_matmul_rate(hardware)
    print(json.dumps({**hardware.describe(), "shape": options.shape, "matmul_gflops": round(rate / 1e9)}))

    test = make_documents(options.test, seed=1)
    for workload in options.work:
        k, batch_size, epochs = map(int, workload.split(","))
        arguments = (hardware, make_documents(k), test, batch_size, epochs)
        tokens = np.array(
            [epochs * sum(len(window) for window, _ in arguments[1]), sum(len(window) for window, _ in test)]
        )
        seconds = np.median([time_kpray(pretrained, *arguments) for _ in range(options.repeats)], axis=0)
        statistics = {"kpray_s": seconds, "matmul_rate_fraction": flop_per_token * tokens * [3, 1] / seconds / rate}
        if options.trainer:
            baseline = np.median([time_trainer(config, *arguments) for _ in range(options.repeats)], axis=0)
            statistics |= {"trainer_s": baseline, "speed_up": baseline / seconds}
        for index, phase in enumerate(["train", "infer"]):
            rounded = {name: round(float(pair[index]), 3) for name, pair in statistics.items()}
            print(json.dumps({"work": workload, "phase": phase, **rounded}), flush=True)


if __name__ == "__main__":
    main()
