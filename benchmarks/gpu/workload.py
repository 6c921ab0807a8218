"""The sizes of the benchmark, and the files that its commands read."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.gpu import inputs


@dataclass(frozen=True)
class Size:
    encoder: str  # this and the next two are keys of `SHAPES`
    episodic_encoder: str
    embedder: str
    pool_size: int
    test_size: int
    prediction_size: int  # more than `predict` handles without Ray
    k: tuple[int, ...]
    epochs: int
    seed_count: int
    episodic_steps: int
    tests: tuple[str, ...]  # arguments of pytest


FULL = Size(
    encoder="roberta-large",
    episodic_encoder="roberta-base",
    embedder="minilm",
    pool_size=10_000,
    test_size=1000,
    prediction_size=20_000,
    k=(10, 100),
    epochs=20,
    seed_count=2,
    episodic_steps=100,
    tests=("tests/engine", "tests/methods/test_contract.py", "-m", "gpu", "--numprocesses", "4"),
)
TINY = Size(
    encoder="tiny",
    episodic_encoder="tiny",
    embedder="tiny",
    pool_size=100,
    test_size=20,
    prediction_size=2100,
    k=(10,),
    epochs=1,
    seed_count=1,
    episodic_steps=2,
    tests=("tests/methods/test_contract.py", "-m", "gpu", "-k", "finetune and overlap"),
)


def write_inputs(directory: Path, size: Size) -> None:
    """Write the corpora, the models, `paper.yaml` and `mixed.yaml` into `directory`."""
    language = inputs.Language()
    counts = {"pool": size.pool_size, "test": size.test_size, "source": 200, "unlabelled": size.prediction_size}
    corpora = {name: language.make_documents(count) for name, count in counts.items()}
    corpora["labelled"] = corpora["pool"][: size.k[0]]
    corpora |= {f"typed-{split}": language.make_typed_sentences(1000) for split in ("train", "test")}
    for name, rows in corpora.items():
        inputs.write_rows(directory / f"{name}.jsonl", rows)

    tokenizer = inputs.train_tokenizer(row["text"] for row in corpora["pool"])
    for shape in {size.encoder, size.episodic_encoder}:
        inputs.write_encoder(directory / shape, shape, tokenizer)
    inputs.write_embedder(directory / "embedder", size.embedder, tokenizer)

    sources = {
        "target": {"train": "pool.jsonl", "test": "test.jsonl"},
        "source": {"train": "source.jsonl"},
        "typed": {"train": "typed-train.jsonl", "test": "typed-test.jsonl"},
    }
    paper, episodic = _build_paper_block(directory, size), _build_episodic_block(directory, size)
    for name, grid in {"paper": [paper], "mixed": [paper, episodic]}.items():
        (directory / f"{name}.yaml").write_text(yaml.safe_dump({"corpora": sources, "grid": grid}, sort_keys=False))


def _build_paper_block(directory: Path, size: Size) -> dict:
    """The sampling paper's R, SC, G+R and G+SC, under its recipe without early stopping."""
    seeds = {"data_seed": [42, 67], "kmeans_seed": [27, 55], "model_seed": [53, 80]}
    return {
        "target": "target",
        "method": "finetune",
        "model": str(directory / size.encoder),
        "embedder": str(directory / "embedder"),
        "recipe": "paper",
        "early_stopping": False,
        "epochs": size.epochs,
        "max_length": 256,
        "long_documents": "cut",
        "source": [None, "source"],
        "sampler": ["random", "stratified"],
        "clusters": 15,
        "k": list(size.k),
        **{name: values[: size.seed_count] for name, values in seeds.items()},
        "zip": list(seeds),
    }


def _build_episodic_block(directory: Path, size: Size) -> dict:
    """ProtoBERT on 3-way 1-shot episodes, 8 to a step as in FEW-TK."""
    return {
        "target": "typed",
        "method": "proto",
        "model": str(directory / size.episodic_encoder),
        "split": "inter",
        "ways": 3,
        "batch_size": 8,
        "steps": size.episodic_steps,
        "train_episodes": 8 * size.episodic_steps,
        "test_episodes": size.test_size // 5,
        "model_seed": list(range(size.seed_count)),
    }
