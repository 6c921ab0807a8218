"""Parsing a sweep file and expanding its grid."""

import re
import shutil

import pytest

import kpray
from kpray.commands.plan import Plan
from kpray.sweep.spec import SweepSpec, list_builtin_sweeps

BLOCK = "grid:\n  - target: demo\n    k: 20\n"
BLEND = "method: blend\n    "


@pytest.fixture
def write_sweep(tmp_path):
    def write(text):
        (path := tmp_path / "sweep.yaml").write_text(text, "utf-8")
        return path

    return write


def read_settings(path):
    return [point.trial.settings for point in SweepSpec.read(path).expand_grid()]


def test_axes_that_a_trial_does_not_use_add_no_trials(write_sweep):
    path = write_sweep("""
grid:
  - target: demo
    source: [null, kp20k-small]
    method: finetune
    recipe: paper
    sampler: [random, cluster, stratified]
    k: [5, 10, 50, 100]
    data_seed: [42, 67]
    kmeans_seed: [27, 55]
    model_seed: [53, 80]
""")
    assert len(read_settings(path)) == 4 * (4 + 4 + 4 + 4 + 8 + 8)


@pytest.mark.parametrize(
    ("lines", "trial_count"),
    [
        (BLEND + "learning_rate: [1e-5, 0.00001, 1.0e-5]", 1),
        (BLEND + "patience: [1, 2]", 1),
        (BLEND + "tagger_from: 21\n    model_seed: [1, 2]", 1),
        ("method: ranker\n    source: [null, demo-abstracts]", 1),
        (BLEND + "patience: [1, 2]\n    recipe: paper", 2),
        (BLEND + "target_shares: [[0.5, 1], [0.2, 1]]", 1),
        (BLEND + "target_shares: [[0.5, 1], [0.2, 1]]\n    source: demo-abstracts", 2),
        (BLEND + "target_shares: [0.5, 1]\n    source: [None, null, demo-abstracts]", 2),
        (BLEND + "epochs: [1, 2]\n  - {target: demo, method: blend, k: 20, epochs: [2, 3]}", 3),
    ],
)
def test_trials_are_counted_once(write_sweep, lines, trial_count):
    assert len(read_settings(write_sweep(f"{BLOCK}    {lines}\n"))) == trial_count


def test_zip_pairs_axes(write_sweep):
    path = write_sweep(
        f"{BLOCK}    {BLEND}epochs: [1, 2]\n    model_seed: [7, 8]\n    warmup: [0, 1]\n    zip: [epochs, model_seed]"
    )
    assert [(settings["epochs"], settings["model_seed"]) for settings in read_settings(path)] == [
        (1, 7),
        (1, 7),
        (2, 8),
        (2, 8),
    ]


def test_a_recipe_gives_defaults_that_the_block_can_change(write_sweep):
    paper, calibrated = read_settings(
        write_sweep(BLOCK + "    method: finetune\n    recipe: [paper, calibrated]\n    epochs: 7")
    )
    assert (paper["learning_rate"], paper["batch_size"], paper["epochs"], paper["threshold"]) == (1e-5, 32, 7, "argmax")
    assert (calibrated["batch_size"], calibrated["epochs"], calibrated["threshold"]) == (4, 7, "rate")
    assert calibrated["clusters"] == 6  # the corpus's default


def test_a_file_saved_on_windows_reads_the_same(write_sweep):
    assert read_settings(write_sweep(BLOCK)) == read_settings(write_sweep("\ufeff" + BLOCK.replace("\n", "\r\n")))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (BLOCK + "    learning_rat: 1e-5", 4, "did you mean 'learning_rate'?"),
        (BLOCK + "    k: 10", 4, "'k' is given twice"),
        (BLOCK + "    sampler: [random, stratifed]", 4, "did you mean 'stratified'?"),
        (BLOCK + "    source: kp20k-smal", 4, "did you mean 'kp20k-small'?"),
        (BLOCK + "    test: kp20k-smal", 4, "did you mean 'kp20k-small'?"),
        (BLOCK + "    test: [null, demo-abstracts]", 4, "'demo-abstracts' has no test documents"),
        (BLOCK + "    epochs: yes", 4, "epochs cannot be 'yes'"),
        (BLOCK + "    epochs: 1, 2", 4, "write a list as [a, b]"),
        (BLOCK + "    epochs: []", 4, "an empty list"),
        (BLOCK + "    learning_rate: .nan", 4, "learning_rate cannot be nan"),
        (BLOCK + "    kmeans_seed: -1\n    sampler: random", 4, "kmeans_seed cannot be -1"),
        (BLOCK + "    target_shares: [1, 0.5]", 4, "end with 1"),
        (BLOCK + "    epochs: [1, 2]\n    zip: [k, epochs]", 5, "k has 1, epochs has 2"),
        (BLOCK + "    zip: [k, epochs]", 4, "does not set"),
        (BLOCK + "    model: ./no/such/directory", 4, "no such directory"),
        (BLOCK + "    source: demo\n    method: finetune", 4, "both source and target"),
        (BLOCK + "    source: demo-abstracts", 4, "use `method: finetune`"),
        (BLOCK + "    clusters: 500", 4, "clusters is 500, but the pool of 'demo' has 120"),
        (BLOCK + "\tepochs: 1", 4, "indent with spaces"),
        (BLOCK + "    epochs:1\n", 4, "a space after the colon"),
        (BLOCK + "    lr: 1e-5", 4, "did you mean 'learning_rate'"),
        ("corpora:\n  c: file.csv\n" + BLOCK, 2, "with keys such as train"),
        (BLOCK + "    epochs: " + "[" * 9999, 4, "30 levels of nesting"),
        (BLOCK + "    epochs: &a [*a]", 4, "250,000 values"),
        (
            BLOCK + "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)),
            18,
            "250,000",
        ),
        (BLOCK + "table: {}", 4, "did you mean 'tables'?"),
        (BLOCK + "tables:\n  t:\n    metrc: f1", 6, "did you mean 'metric'?"),
        (BLOCK + "    encoder_layers: [1, 2]\ntables:\n  t: {rows: [k]}", 6, "encoder_layers"),
        (
            BLOCK + "    encoder_layers: [1, 2]\n    dev_size: 0\ntables:\n  t: {select: encoder_layers}",
            7,
            "no dev documents",
        ),
        ("grid:\n  - target: demo\n    k: [5, 121]", 3, "k is 121, but the pool of 'demo' has 120"),
        ("grid:\n  - {target: demo, method: finetune, k: 100, source: demo-abstracts}", 2, "needs 80 source documents"),
        ("grid:\n  - {target: demo-abstracts, k: 5}", 2, "no test documents"),
        ("grid:\n  - {target: demo}", 2, "needs `k`"),
        ("corpora:\n  c: {train: absent.jsonl}\ngrid: {target: c, k: 1}", 2, "absent.jsonl: no such file"),
        ("corpora:\n  c: {test: x.jsonl}\ngrid: {target: c, k: 1}", 2, "`train` is missing"),
        (f"grid: {{target: demo, k: {list(range(1, 999))}, epochs: {list(range(1, 999))}}}", 1, "the limit is"),
        ("", 1, "key: value"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_an_error_is_reported_with_its_line(write_sweep, text, line, message, tmp_path):
    with pytest.raises(kpray.InputError, match=rf"sweep\.yaml, line {line}: .*{re.escape(message)}"):
        kpray.plan(write_sweep(text), tmp_path)


def test_a_model_directory_with_an_invalid_checkpoint_is_rejected(sweep_file, tiny_model, tmp_path):
    directory = shutil.copytree(tiny_model, tmp_path / "pickled")
    (directory / "model.safetensors").rename(directory / "pytorch_model.bin")
    with pytest.raises(kpray.InputError, match="not a torch checkpoint"):
        kpray.plan(sweep_file({"model": "pickled"}), tmp_path)


def test_a_corpus_whose_phrases_are_all_absent_is_rejected(sweep_file, tmp_path):
    for split in ("train", "dev", "test"):
        (tmp_path / f"{split}.jsonl").write_text(f'{{"text": "A {split} text", "keyphrases": ["absent"]}}')
    with pytest.raises(kpray.InputError, match="none of the keyphrases of 'own' occurs"):
        kpray.plan(sweep_file({"k": 1}), tmp_path)


def test_tables_of_a_changed_grid_come_with_a_warning(sweep_file, tmp_path, caplog):
    kpray.run(path := sweep_file(), tmp_path, limit=0)
    assert (len(kpray.table(path, tmp_path)), caplog.text) == (1, "")
    assert len(kpray.table(sweep_file({"k": [4, 5]}), tmp_path)) == 1
    assert "grid has changed" in caplog.text


def test_plan_counts_what_it_cannot_resolve_as_missing(sweep_file, tmp_path):
    trials = kpray.plan(sweep_file({"model": "nobody/nothing", "target": "openkp"}), tmp_path)
    assert (trials.attrs["missing"], trials.attrs["to_download"]) == (1, ["openkp", "nobody/nothing"])


@pytest.mark.parametrize("name", list_builtin_sweeps())
def test_builtin_sweeps_are_valid_and_name_their_method_and_recipe(name, tmp_path):
    points = SweepSpec.read(name).expand_grid()
    assert len(kpray.plan(name, tmp_path)) == len(points)
    assert all(
        "method" in point.axes and ("recipe" in point.axes) == ("recipe" in point.trial.settings) for point in points
    )


def test_a_key_that_no_trial_uses_gets_a_warning(write_sweep, caplog):
    read_settings(write_sweep(BLOCK + "    shots: 5"))
    assert "line 4: no trial uses `shots`" in caplog.text


def test_planning_gives_the_instructions_of_a_manual_download(write_sweep, tmp_path):
    (line,) = Plan(write_sweep("grid: {target: oagkx, k: 5}"), tmp_path, download=False).inputs.describe_corpora()
    assert "11234/1-3062" in line and "$KPRAY_DATA/oagkx/" in line
