"""Scalars that YAML 1.1 would misread are converted by their setting's type."""

import pytest

import kpray
from kpray.sweep.spec import SweepSpec

BLOCK = "grid:\n  - target: demo\n    method: finetune\n    k: 5\n"


@pytest.fixture
def read_sweep(tmp_path):
    def read(text):
        (tmp_path / "sweep.yaml").write_text(text)
        return SweepSpec.read(tmp_path / "sweep.yaml")

    return read


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("model_seed", "[007, 010, 008, 0123, +017]", [7, 10, 8, 123, 17]),
        ("clusters", "[012,020]", [12, 20]),
        ("pool_size", "[1_000, 1,500]", [1000, 1, 500]),
        ("learning_rate", "[1e-5, 2E-5, 3.0e-5, .5e-3, 1e0]", [1e-5, 2e-5, 3e-5, 5e-4, 1]),
        ("keyphrase_weight", "010", [10]),
        ("early_stopping", "[no, On]", [False, True]),
        ("model", "[no, 2024-01-31, 1e5, 010, 12:30, =]", ["no", "2024-01-31", "1e5", "010", "12:30", "="]),
    ],
)
def test_the_type_of_the_setting_determines_the_value(read_sweep, key, text, expected):
    assert [point.axes[key] for point in read_sweep(f"{BLOCK}    {key}: {text}").expand_grid()] == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("epochs: 1:30", "epochs cannot be '1:30'"),
        ("keyphrase_weight: 1:0.5", "keyphrase_weight cannot be '1:0.5'"),
        ("dev_size: [22,000]", "'22,000' is ambiguous"),
        ("weight_decay: [0,01]", "'0,01' is ambiguous"),
        ("model_seed: 2024-02-31", "model_seed cannot be '2024-02-31'"),
        ("'k': 6", "'k' is given twice"),
        ("<<: {epochs: 1, epochs: 2}", "'epochs' is given twice"),
    ],
)
def test_an_ambiguous_scalar_is_rejected_with_its_line(read_sweep, line, message):
    with pytest.raises(kpray.InputError, match=f"line 5: {message}"):
        read_sweep(f"{BLOCK}    {line}").expand_grid()


def test_names_keep_their_text(read_sweep):
    sweep = read_sweep(
        "corpora: {no: {train: a.csv}}\ngrid: {target: no, k: 5}\n"
        "tables: {1.10: {where: {type: [NO, 010]}}, on: {caption: 2024-01-31}, 1.1: {decimals: 010}}"
    )
    assert sweep.expand_grid()[0].axes["target"] == "no"
    assert list(sweep.tables) == ["1.10", "on", "1.1"]
    assert (sweep.tables["1.10"].where, sweep.tables["1.1"].decimals) == ({"type": ["NO", "010"]}, 10)


def test_a_filter_on_a_plugin_option_keeps_quoted_text(read_sweep):
    values = "[010, no, 1e-5, 'no', '010']"
    sweep = read_sweep(f"plugins: {{mine: a.py}}\n{BLOCK}    x: 1\ntables: {{t: {{where: {{x: {values}}}}}}}")
    assert sweep.tables["t"].where == {"x": [10, False, 1e-5, "no", "010"]}
