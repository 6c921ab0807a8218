"""A sweep never shows or replaces the results of another sweep, or of inputs that have changed."""

import json
import shutil
from pathlib import Path

import pytest

import kpray
from tests.sweep.projects import PLUGIN, create_project, finish_sweep, read_files, write_corpus, write_sweep

RESULTS = Path(__file__).parents[3] / "results"


def get_means(sweep_path, output_directory):
    return kpray.table(sweep_path, output_directory)["mean"].tolist()


def remove_location(output_directory):
    """Make the manifest one of the first release's, which record no location."""
    manifest = json.loads((path := output_directory / "sweep" / "manifest.json").read_text())
    manifest.pop("location", None)
    path.write_text(json.dumps(manifest))


def assert_rejected(sweep_path, output_directory):
    expected_files = read_files(output_directory)
    for command in (kpray.table, lambda *arguments: kpray.run(*arguments, limit=0), kpray.analyze):
        with pytest.raises(kpray.InputError, match=r"holds the results of .* choose another --out"):
            command(sweep_path, output_directory)
    assert read_files(output_directory) == expected_files


@pytest.mark.parametrize("difference", ["data", "grid", "tables", "plug-in", "missing data"])
def test_a_second_file_of_the_same_stem_is_rejected(tmp_path, difference):
    finish_sweep(create_project(tmp_path / "first"), out := tmp_path / "out")
    options = {"data": {"topic": "rye"}, "grid": {"k": [2, 3]}, "tables": {"tables": {"other": {}}}}
    second = create_project(tmp_path / "second", **options.get(difference, {}))
    if difference == "plug-in":
        second.with_name("first.py").write_text(PLUGIN.replace("(0, 1)", "(1, 2)"))
    if difference == "missing data":
        second.with_name("test.jsonl").unlink()
    assert_rejected(second, out)


@pytest.mark.parametrize("state", ["deleted", "without location"])
def test_other_data_is_rejected_when_the_owner_cannot_be_found(tmp_path, state):
    finish_sweep(create_project(tmp_path / "first"), out := tmp_path / "out")
    if state == "deleted":
        shutil.rmtree(tmp_path / "first")
    else:
        remove_location(out)
    assert_rejected(create_project(tmp_path / "second", topic="rye"), out)


def test_a_manifest_without_location_belongs_to_the_file_whose_inputs_it_has(tmp_path):
    finish_sweep(first := create_project(tmp_path / "first"), out := tmp_path / "out")
    remove_location(out)
    second = create_project(tmp_path / "second")
    write_corpus(second.parent, topic="rye", splits=["test"])
    assert_rejected(second, out)
    write_corpus(first.parent, label_index=1)
    finish_sweep(first, out, f1=70)
    assert get_means(first, out) == [70]


def test_a_file_named_like_a_builtin_sweep_and_that_sweep_exclude_each_other(tmp_path):
    shutil.copytree(RESULTS / "ranker", tmp_path / "published" / "ranker")
    assert_rejected(create_project(tmp_path / "project", name="ranker", target="inspec"), tmp_path / "published")
    finish_sweep(write_sweep(tmp_path / "project", name="demo", target="demo"), tmp_path / "out")
    assert_rejected("demo", tmp_path / "out")


def test_an_edited_sweep_keeps_its_directory(tmp_path):
    finish_sweep(create_project(tmp_path), out := tmp_path / "out")
    write_corpus(tmp_path, topic="rye")
    finish_sweep(path := write_sweep(tmp_path, k=[3, 4]), out, f1=70)
    assert get_means(path, out) == [70, 70]


def test_a_project_that_is_copied_with_its_results_and_then_edited_keeps_them(tmp_path):
    finish_sweep(create_project(tmp_path / "original"), tmp_path / "original" / "out")
    clone = shutil.copytree(tmp_path / "original", tmp_path / "clone")
    assert get_means(clone / "sweep.yaml", clone / "out") == [50]
    write_corpus(clone, topic="rye")
    finish_sweep(clone / "sweep.yaml", clone / "out", f1=70)
    assert get_means(clone / "sweep.yaml", clone / "out") == [70]


@pytest.mark.parametrize("target", ["own", "demo"])
@pytest.mark.parametrize("has_location", [True, False])
def test_a_sweep_that_is_moved_and_grown_keeps_its_results(tmp_path, target, has_location):
    finish_sweep(create_project(tmp_path / "old", target=target), out := tmp_path / "out")
    if not has_location:
        remove_location(out)
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert get_means(moved / "sweep.yaml", out) == [50]
    finish_sweep(path := write_sweep(moved, target=target, k=[2, 3]), out, f1=70)
    assert get_means(path, out) == [50, 70]


def test_an_exact_copy_shares_the_results_until_it_differs(tmp_path):
    finish_sweep(create_project(tmp_path / "original"), out := tmp_path / "out")
    copy = create_project(tmp_path / "copy")
    assert kpray.run(copy, out).attrs["reused"] == 1
    write_corpus(copy.parent, topic="rye")
    assert_rejected(copy, out)


def test_a_manifest_names_no_directory(tmp_path):
    finish_sweep(create_project(tmp_path / "confidential"), tmp_path / "out")
    assert "confidential" not in (tmp_path / "out" / "sweep" / "manifest.json").read_text()


@pytest.mark.parametrize("has_location", [True, False])
@pytest.mark.parametrize("changed_input", ["corpus 'own'", "plug-in 'first'"])
def test_table_rejects_the_scores_of_a_changed_input(tmp_path, changed_input, has_location):
    finish_sweep(path := create_project(tmp_path), out := tmp_path / "out")
    if not has_location:
        remove_location(out)
    if changed_input == "corpus 'own'":
        write_corpus(tmp_path, label_index=1, splits=["train"])
    else:
        (tmp_path / "first.py").write_text(PLUGIN.replace("(0, 1)", "(1, 2)"))
    with pytest.raises(kpray.InputError, match=f"{changed_input} changed after the last run"):
        kpray.table(path, out)
    finish_sweep(path, out, f1=70)
    assert get_means(path, out) == [70]


def test_table_accepts_a_corpus_that_is_saved_again_or_missing(tmp_path):
    finish_sweep(path := create_project(tmp_path), out := tmp_path / "out")
    (corpus := tmp_path / "train.jsonl").write_bytes(corpus.read_bytes().replace(b"\n", b"\r\n"))
    assert get_means(path, out) == [50]
    corpus.unlink()
    (tmp_path / "first.py").unlink()
    assert get_means(path, out) == [50]


def test_table_rejects_the_scores_of_a_changed_local_model(sweep_file, tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    finish_sweep(path := sweep_file({"model": "model"}), out := tmp_path / "out")
    (model / "config.json").write_text((model / "config.json").read_text() + "\n")
    with pytest.raises(kpray.InputError, match="model 'model' changed"):
        kpray.table(path, out)
    shutil.rmtree(model)
    assert get_means(path, out) == [50]


def test_table_rejects_the_scores_of_changed_episodes(tiny_model, tmp_path):
    for part, span_types in {"train": ["city", "river"], "dev": ["ore", "gem"], "test": ["drink", "dish"]}.items():
        sentences = [f"Try O\n{name}{index} B-{name}\ntoday O\n" for name in span_types for index in range(8)]
        (tmp_path / f"inter-{part}.conll").write_text("\n".join(sentences))
    block = {"target": "typed", "method": "nnshot", "model": str(tiny_model), "split": "inter", "ways": 2}
    corpora = {"typed": {"type_splits": "{split}-{part}.conll"}}
    grid = [block | {"dev_episodes": 0, "test_episodes": 3}]
    (path := tmp_path / "sweep.yaml").write_text(json.dumps({"corpora": corpora, "grid": grid}))
    finish_sweep(path, out := tmp_path / "out")
    assert len(kpray.table(path, out)) == 1
    (test_file := tmp_path / "inter-test.conll").write_text(test_file.read_text().replace("today", "tomorrow"))
    with pytest.raises(kpray.InputError, match="corpus 'typed' changed"):
        kpray.table(path, out)
    test_file.unlink()
    assert len(kpray.table(path, out)) == 1
