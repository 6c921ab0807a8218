"""pytorch_model.bin, in torch's zip format and in the format before torch 1.6."""

import json
import os
import pickle
from collections import OrderedDict

import pytest
import torch
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense

from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import load_pretrained
from kpray.engine.sentence_embedder import SentenceEmbedder
from kpray.errors import InputError
from kpray.models import find_model
from tests.engine.tokenizer_families import write_model, write_wordpiece

CPU = Hardware("cpu", "fp32", 8 << 30)


def replace_safetensors(directory, is_zip=False):
    for path in list(directory.rglob("model.safetensors")):
        weights = {name: weight.clone() for name, weight in load_file(path).items()}
        torch.save(weights, path.with_name("pytorch_model.bin"), _use_new_zipfile_serialization=is_zip)
        path.unlink()


@pytest.fixture
def directory(tmp_path):
    return write_model(tmp_path / "model", "bert", write_wordpiece)


def load_encoder(directory):
    return load_pretrained(str(find_model(str(directory), directory, download=False).folder()), CPU).model


def load_embedder(directory):
    return SentenceEmbedder(str(find_model(str(directory), directory, download=False).get_embedder_directory()), CPU)


@pytest.mark.parametrize("is_zip", [False, True])
def test_embedder_and_its_dense_module_load(is_zip, directory, tmp_path):
    pipeline = SentenceTransformer(str(directory), device="cpu").append(Dense(16, 8))
    pipeline.save(str(embedder := tmp_path / "embedder"), create_model_card=False)
    replace_safetensors(embedder, is_zip)
    expected = pipeline.encode(["we study kernels"], normalize_embeddings=True)
    assert load_embedder(embedder)(["we study kernels"]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("shard_count", [1, 2])
def test_legacy_encoder_loads_with_old_names_half_precision_and_views(shard_count, directory):
    expected = {name: weight.half() for name, weight in load_file(directory / "model.safetensors").items()}
    (directory / "model.safetensors").unlink()
    flat = torch.cat([weight.t().flatten() for weight in expected.values()])
    state_dict = torch.nn.Identity().state_dict()  # This is an OrderedDict with a _metadata attribute.
    for (name, weight), segment in zip(
        expected.items(), flat.split([w.numel() for w in expected.values()]), strict=True
    ):
        old_name = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
        state_dict[f"bert.{old_name}"] = segment.view(weight.t().shape).t()
    state_dict["cls.predictions.bias"] = torch.nn.Parameter(torch.zeros(400))
    state_dict["bert.embeddings.position_ids"] = torch.arange(512).expand(1, -1)
    shards = {"pytorch_model.bin": state_dict}
    if shard_count == 2:
        shards = {f"pytorch_model-0000{n + 1}-of-00002.bin": dict([*state_dict.items()][n::2]) for n in range(2)}
        index = {"metadata": {}, "weight_map": {key: name for name, shard in shards.items() for key in shard}}
        (directory / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    for name, shard in shards.items():
        torch.save(shard, directory / name, _use_new_zipfile_serialization=False)
    original_files = {path: path.read_bytes() for path in directory.iterdir()}
    loaded = load_encoder(directory).state_dict()
    assert all(torch.equal(loaded[name], weight.float()) for name, weight in expected.items())
    assert {path: path.read_bytes() for path in directory.iterdir()} == original_files


def test_revision_covers_the_bin_only_if_it_is_loaded(directory):
    def get_revision():
        return find_model(str(directory), directory, download=False).revision

    revision = get_revision()
    (directory / "pytorch_model.bin").write_bytes(b"not loaded")
    assert get_revision() == revision
    replace_safetensors(directory)
    revision = get_revision()
    torch.save({"weight": torch.ones(1)}, directory / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    assert get_revision() != revision


class DirectoryMaker:
    """Unpickling it creates a directory."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("load", [load_encoder, load_embedder])
@pytest.mark.parametrize("is_zip", [False, True])
def test_pickled_code_is_refused_and_not_executed(load, is_zip, directory, tmp_path):
    (directory / "model.safetensors").unlink()
    state_dict = {"weight": DirectoryMaker(tmp_path / "executed")}
    torch.save(state_dict, directory / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(InputError, match=r"pytorch_model\.bin.* refers to \w+\.mkdir, and kpray executes no pickled"):
        load(directory)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-10], "truncated"),
        (lambda content: content[:300], "cannot be loaded"),
        (lambda content: b"version 1\noid sha256:0\n", "git lfs pull"),
    ],
)
def test_damaged_legacy_file_is_named(damage, cause, directory):
    replace_safetensors(directory)
    path = directory / "pytorch_model.bin"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"pytorch_model\.bin: .*{cause}"):
        find_model(str(directory), directory, download=False)


class TensorRecord:
    """Pickles as a tensor of one element in `storage`."""

    def __init__(self, storage):
        self.storage = storage

    def __reduce__(self):
        return torch._utils._rebuild_tensor_v2, (self.storage, 0, (1,), (1,))


class StoragePickler(pickle.Pickler):
    def persistent_id(self, value):
        return value if isinstance(value, tuple) and value[:1] == ("storage",) else None


def make_record(**attributes):
    record = OrderedDict()
    vars(record).update(attributes)
    return record


@pytest.mark.parametrize("is_persistent", [False, True])
def test_malformed_storage_record_is_refused(is_persistent, directory):
    (directory / "model.safetensors").unlink()
    storage_type = make_record(dtype="no_such_dtype", item_size=4)
    storage = ("storage", storage_type, "0", "cpu", 1, None)
    if not is_persistent:
        storage = make_record(key="0", type=storage_type, element_count=1, view_offset=0)
    with (directory / "pytorch_model.bin").open("wb") as file:
        for value in (torch.serialization.MAGIC_NUMBER, 1001, {}, {"weight": TensorRecord(storage)}, ["0"]):
            StoragePickler(file, protocol=2).dump(value)
        file.write((1).to_bytes(8, "little") + bytes(4))
    with pytest.raises(InputError, match=r"pytorch_model\.bin: cannot be loaded: .*(storage type|state dict)"):
        load_encoder(directory)
