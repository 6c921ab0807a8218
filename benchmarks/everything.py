"""Every command, method and sampler, on small and large inputs made from Inspec's abstracts.

The encoder is tiny, so that kpray's own work shows; benchmarks.engine times real shapes.

python -m benchmarks.everything [commands] [default-method] [methods] [samplers]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer, BertConfig, BertModel

import kpray
from benchmarks.measure import measure_seconds
from kpray.corpora.catalog import CATALOG
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.methods import METHODS
from kpray.sampling import SAMPLERS
from kpray.sampling.base import Pool
from kpray.sampling.kmeans import fit_clustering
from kpray.settings import DEFAULT_EMBEDDER

INSPEC = load_corpus(CATALOG["inspec"], SubsampleConfig()).pool
RNG = random.Random(0)
SIZES = {"small": (100, 1), "many": (1000, 1), "long": (30, 40), "large": (22_000, 1)}  # documents, abstracts in each


def generate_rows(document_count: int, abstract_count: int):
    """Shuffled sentences make each text distinct."""
    for _ in range(document_count):
        parts = RNG.sample(INSPEC, abstract_count)
        sentences = [sentence for part in parts for sentence in part.text.split(". ")] + [str(RNG.random())]
        RNG.shuffle(sentences)
        yield {"text": ". ".join(sentences), "keyphrases": [phrase for part in parts for phrase in part.phrases]}


def write_inputs() -> None:
    config = BertConfig(hidden_size=32, num_hidden_layers=2, num_attention_heads=1, intermediate_size=32)
    BertModel(config).save_pretrained("tiny")
    AutoTokenizer.from_pretrained(DEFAULT_EMBEDDER).save_pretrained("tiny")
    for name, size in (SIZES | {"sheet": (10, 1), "test": (50, 1)}).items():
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in generate_rows(*size)))
    with Path("typed.conll").open("w") as file:  # 50 types, with a span in each sentence
        for number in range(4000):
            start, words = (
                RNG.randrange(60),
                RNG.choice([document for document in INSPEC[:200] if len(document.words) > 90]).words,
            )
            tags = ["O"] * 10 + [f"B-c{number % 50}-t", f"I-c{number % 50}-t"] + ["O"] * 18
            print(*map("\t".join, zip(words[start : start + 30], tags, strict=True)), "", sep="\n", file=file)


def write_sweep(name: str, *blocks: dict) -> str:
    corpora = {size: {"train": f"{size}.jsonl", "test": "test.jsonl", "clusters": 15} for size in SIZES}
    corpora |= {"long": {"train": "long.jsonl", "test_share": 0.2, "dev_share": 0}, "typed": {"train": "typed.conll"}}
    grid = [{"model": "tiny", "embedder": "tiny"} | block for block in blocks]
    Path(f"{name}.yaml").write_text(json.dumps({"corpora": corpora, "grid": grid}))
    return f"{name}.yaml"


def time_commands() -> None:
    """Each interface has cold caches of its own. Python's times leave out its imports, after the first call."""
    for size, k in (("small", 5), ("large", 500)):
        corpus, file = (
            f"{size}.jsonl",
            write_sweep(size, {"target": size, "method": "ranker", "k": k, "sampler": "stratified"}),
        )
        training = "sheet.jsonl" if size == "small" else "many.jsonl"
        calls = {  # the command line's arguments, and Python's
            "list": ("", ()),
            "inspect": (corpus, (corpus,)),
            "score": (f"{corpus} {corpus}", (corpus, corpus)),
            "plan": (f"{file} --out @", (file, "@")),
            "run": (f"{file} --out @", (file, "@")),
            "table": (f"{file} --out @", (file, "@")),
            "analyze": (f"{file} --out @", (file, "@")),
            "export": (f"{file} -o @/best --out @", (file, "@/best", "@")),
            "pick": (f"{corpus} -k {k} -o @/sheet.csv", (corpus, k, "@/sheet.csv")),
            "train": (
                f"{training} --pool {corpus} -o @/model --method ranker --with embedder=tiny",
                (training, "@/model"),
            ),
            "predict": (f"@/model {corpus} -o @/predictions.jsonl", ("@/model", corpus, "@/predictions.jsonl")),
        }
        for command_name, (cli_arguments, api_arguments) in calls.items():
            options = {"pool": corpus, "method": "ranker", "settings": {"embedder": "tiny"}}
            time_interfaces(
                size, command_name, cli_arguments, api_arguments, options if command_name == "train" else {}
            )


def time_default_method() -> None:
    """The labelling loop and `extract`. The sheet has 10 rows for the small corpus, and 100 for the others."""
    Path("hundred.jsonl").write_text("".join(json.dumps(row) + "\n" for row in generate_rows(100, 1)))
    for size, sheet in (("small", "sheet.jsonl"), ("long", "hundred.jsonl"), ("many", "hundred.jsonl")):
        corpus, tiny = f"{size}.jsonl", {"settings": {"model": "tiny"}}
        train = f"{sheet} --pool {corpus} --with model=tiny"
        calls = [
            ("extract", f"{corpus} -o @/top.jsonl --with model=tiny", (corpus, "@/top.jsonl"), tiny),
            ("train", f"{train} -o @/model", (sheet, "@/model"), tiny | {"pool": corpus}),
            (
                "pick",
                f"{corpus} -k 25 -o @/next.xlsx --model @/model --sampler active",
                (corpus, 25, "@/next.xlsx"),
                {"model": f"api-{size}/model", "sampler": "active"},
            ),
            (
                "train",
                f"{train} -o @/tagger --format transformers --student tiny",
                (sheet, "@/tagger"),
                tiny | {"pool": corpus, "format": "transformers", "student": "tiny"},
            ),
        ]
        for call in calls:
            time_interfaces(size, *call)


def time_interfaces(size: str, command_name: str, cli_arguments: str, api_arguments: tuple, options: dict) -> None:
    """Print the seconds of a command and of its Python function. In arguments, @ stands for the output directory."""
    os.environ["KPRAY_CACHE"] = str(Path(f"cli-{size}/cache").absolute())
    command = [sys.executable, "-m", "kpray", command_name, *cli_arguments.replace("@", f"cli-{size}").split()]
    cli_seconds = measure_seconds(subprocess.run, command, check=True, capture_output=True)
    os.environ["KPRAY_CACHE"] = str(Path(f"api-{size}/cache").absolute())
    arguments = [item.replace("@", f"api-{size}") if isinstance(item, str) else item for item in api_arguments]
    api_seconds = measure_seconds(getattr(kpray, command_name), *arguments, **options)
    print(f"{size} {command_name} {cli_seconds:.2f} {api_seconds:.2f}", flush=True)


def time_methods() -> None:
    """Print each method's seconds per trial, on one core, with short schedules."""
    short = {"epochs": 1, "steps": 20, "min_steps": 0, "members": 1}
    episodic = [name for name, method in METHODS.items() if method.spec.is_episodic]
    others = {"method": [name for name in METHODS if name not in episodic], "sampler": "random", **short}
    episodes = {"method": episodic, "target": "typed", "split": "inter", "train_episodes": 100, **short}
    episodes |= {"dev_episodes": 0, "test_episodes": 20, "ways": [3, 10], "shots": [1, 5], "zip": ["ways", "shots"]}
    sized = (others | {"target": target, "k": k} for target, k in (("small", 5), ("many", 500), ("long", 20)))
    trials = kpray.run(write_sweep("methods", *sized, episodes), cpus_per_trial=1, quiet=True)
    trials["input"] = trials["target"] + trials["ways"].fillna(0).map(lambda ways: f" {ways:.0f}-way" if ways else "")
    print(trials.pivot(index="method", columns="input", values="seconds").round(1).to_string(), flush=True)


def time_samplers() -> None:
    """Time each sampler, given embeddings and clusters. SC-ChatGPT is omitted: it adds only latency to SC."""
    for size, k in (("small", 5), ("long", 20), ("large", 500)):
        texts = [json.loads(line)["text"] for line in Path(f"{size}.jsonl").read_text().splitlines()]
        vectors = np.random.default_rng(0).normal(size=(len(texts), 384)).astype(np.float32)
        pool = Pool(texts, vectors, fit_clustering(vectors, 15, 0))
        for name, sampler in SAMPLERS.items():
            if name != "stratified-llm":
                print(
                    f"{size} {name} {measure_seconds(sampler.select_indices, pool, k, sampler.options_class()):.2f}",
                    flush=True,
                )


PARTS = {
    "commands": time_commands,
    "default-method": time_default_method,
    "methods": time_methods,
    "samplers": time_samplers,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(temporary)
        os.environ["KPRAY_CACHE"] = temporary
        write_inputs()
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
