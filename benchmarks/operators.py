"""The engine's CPU time by category of operator, in a worker that has trained before.

python -m benchmarks.operators --shape roberta-base
"""

import argparse
import json
import re
from collections import Counter

from torch.profiler import profile
from transformers import AutoModel

from benchmarks.engine import train_tagger
from benchmarks.shapes import SHAPES, make_documents
from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import Pretrained
from kpray.process import tune_allocators

CATEGORY_PATTERNS = {
    "linear layers": r"::(mm|addmm|_linear_pointwise)$",
    "attention": r"bmm|softmax|index_select",
    "GELU and layer norms": r"gelu|layer_norm",
    "casts, sums and dropout": r"::(copy_|add_?|mul|sum)$",
    "optimizer": r"adam|::(dot|fill_|zero_)$",
    "the rest": "",
}


def profile_percentages(function) -> dict[str, int]:
    with profile() as profiled:
        function()
    times = Counter()
    for event in profiled.key_averages():
        category = next(category for category, pattern in CATEGORY_PATTERNS.items() if re.search(pattern, event.key))
        times[category] += event.self_cpu_time_total
    return {category: round(100 * times[category] / times.total()) for category in CATEGORY_PATTERNS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="roberta-base")
    pretrained = Pretrained(AutoModel.from_config(SHAPES[parser.parse_args().shape]), None)
    tune_allocators()
    hardware, training = Hardware.detect(threads=1), make_documents(10)
    tagger = train_tagger(pretrained, hardware, training, 32, 1)
    test = [[window] for window, _ in make_documents(60, seed=1)]
    print(
        json.dumps(
            {"phase": "train", **profile_percentages(lambda: train_tagger(pretrained, hardware, training, 32, 5))}
        )
    )
    print(json.dumps({"phase": "infer", **profile_percentages(lambda: tagger.compute_logits(test))}))


if __name__ == "__main__":
    main()
