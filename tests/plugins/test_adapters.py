"""Loading, planning and running plug-in samplers and methods, without Ray."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import kpray
from kpray.distributed.object_store import make_serializable
from kpray.engine.hardware import Hardware
from kpray.plugins.loading import load_plugin
from kpray.plugins.source import PluginSource
from kpray.sampling.base import Pool
from kpray.trials.execution import execute_job

EXAMPLES = Path(__file__).parents[2] / "examples"
IMPORTS = "from kpray.settings import *; from kpray.methods.base import *; import pydantic, numpy\n"
SAMPLER = """\
class Options(Settings):
    skip: Size = 0
    rate: float = 1
def pick(pool, k, options, rng):
    return range(options.skip, options.skip + k)
"""
METHOD = """\
class Options(Settings):
    threshold: float = 0.5
class Decoding(Settings):
    width: Count = 1
def fit(training, hardware):
    return training.options.threshold
def predict(fitted, evaluation):
    return Prediction([[(numpy.int64(0), evaluation.decoding.width)] for _ in evaluation.documents])
"""


@pytest.fixture
def write_sweep(sweep_file, tmp_path):
    """Return a function that writes a sweep whose sampler or method is the plug-in `mine`. `text` starts at line 2."""

    def write(text, block=None, **sections):
        (tmp_path / "mine.py").write_text(IMPORTS + text)
        role = "method" if "def fit" in text else "sampler"
        return sweep_file({role: "mine"} | (block or {}), plugins={"mine": "mine.py"}, **sections)

    return write


@pytest.fixture
def plan_sweep(tmp_path):
    return lambda path: kpray.plan(path, tmp_path / "out")


def test_plugin_options_are_axes_only_of_its_trials(write_sweep, plan_sweep, build_job_plan, demo):
    path = write_sweep(SAMPLER, {"sampler": ["random", "mine"], "skip": [0, 2], "rate": ["1e-5", 0.00001], "k": 2})
    assert list(plan_sweep(path)["sampler"]) == ["random", "mine", "mine"]
    *_, [record] = build_job_plan(path).pending_records.values()
    assert list(record.sample_ids) == [document.id for document in demo.pool[2:4]]
    assert list(record.plugin_digests) == ["sampler"]


@pytest.mark.parametrize(
    ("text", "axis"), [(SAMPLER, {"sampler": ["random", "mine"]}), (METHOD, {"method": ["finetune", "mine"]})]
)
def test_edit_changes_only_its_trial_ids_and_line_endings_change_none(write_sweep, plan_sweep, tmp_path, text, axis):
    builtin_id, plugin_id = plan_sweep(path := write_sweep(text, axis))["id"]
    (tmp_path / "mine.py").write_bytes((IMPORTS + text).replace("\n", "\r\n").encode())
    assert list(plan_sweep(path)["id"]) == [builtin_id, plugin_id]
    edited_ids = plan_sweep(write_sweep(text + "# edited", axis))["id"]
    assert (edited_ids[0], edited_ids[1] == plugin_id) == (builtin_id, False)


@pytest.mark.parametrize(
    ("text", "key"),
    [(SAMPLER.replace("rate", "embedder"), "embedder"), (METHOD.replace("threshold", "model"), "model")],
)
def test_option_named_like_a_model_is_part_of_the_trial_id(write_sweep, plan_sweep, text, key):
    assert plan_sweep(write_sweep(text, {key: [0.1, 0.2]}))["id"].nunique() == 2


def test_plugin_is_not_registered_for_other_sweeps(write_sweep, sweep_file, plan_sweep):
    plan_sweep(write_sweep(SAMPLER, {"skip": 1}))
    plan_sweep(write_sweep(METHOD, {"threshold": 0.1}))
    for block in ({"sampler": "mine"}, {"method": "mine"}, {"skip": 1}, {"threshold": 0.1}):
        with pytest.raises(kpray.InputError, match=r"unknown|threshold cannot be"):
            plan_sweep(sweep_file(block))
    assert "mine" not in set(kpray.list()["name"])


def test_shared_key_is_validated_by_each_method(write_sweep, plan_sweep):
    assert list(plan_sweep(write_sweep(METHOD, {"method": "finetune", "threshold": "argmax"}))["threshold"]) == [
        "argmax"
    ]
    with pytest.raises(kpray.InputError, match="for mine, threshold cannot be 'argmax'"):
        plan_sweep(write_sweep(METHOD, {"threshold": "argmax"}))


def test_tables_rebuild_without_the_file(write_sweep, tmp_path):
    tables = {"t": {"where": {"sampler": "mine", "rate": "1e-5"}, "rows": "skip", "baseline": {"skip": 0}}}
    path = write_sweep(SAMPLER, {"sampler": ["mine", "random"], "skip": [0, 1], "rate": ["1e-5", 2]}, tables=tables)
    kpray.run(path, tmp_path / "out", limit=0)
    (tmp_path / "mine.py").unlink()
    assert list(kpray.table(path, tmp_path / "out")["skip"]) == [0, 1]


SAMPLER_WITH_VALIDATOR = SAMPLER.replace(
    "def pick", "    @pydantic.model_validator(mode='after')\n    def check(self):\n        CHECK\ndef pick"
)


@pytest.mark.parametrize(
    ("text", "block", "sections", "message"),
    [
        (SAMPLER, {"skip": -1}, {}, "skip cannot be -1"),
        (SAMPLER, {"skipp": 1}, {}, "did you mean 'skip'?"),
        (SAMPLER, {"sampler": "mien"}, {}, "did you mean 'mine'?"),
        (SAMPLER.replace("Size = 0", "Size"), {}, {}, "this block needs `skip`"),
        (
            SAMPLER_WITH_VALIDATOR.replace("CHECK", "raise ValueError('skip and rate clash')"),
            {},
            {},
            "skip and rate clash",
        ),
        (SAMPLER, {}, {"tables": {"t": {"where": {"sampler": "mien"}}}}, "did you mean 'mine'?"),
    ],
)
def test_invalid_option_error_names_the_sweep_line(write_sweep, plan_sweep, text, block, sections, message):
    with pytest.raises(kpray.InputError, match=rf"sweep\.yaml, line \d+: .*{re.escape(message)}"):
        plan_sweep(write_sweep(text, block, **sections))


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ({"random": "mine.py"}, "'random' is built in"),
        ({"finetune": "mine.py"}, "'finetune' is built in"),
        ({"mine": "missing.py"}, "missing.py: cannot be read"),
        ({"mine": None}, "expected the path of a Python file"),
        (["mine.py"], "must hold `key: value` entries"),
    ],
)
def test_invalid_plugins_entry_error_names_the_sweep_line(sweep_file, plan_sweep, plugins, message):
    with pytest.raises(kpray.InputError, match=rf"sweep\.yaml, line \d+: .*{re.escape(message)}"):
        plan_sweep(sweep_file(plugins=plugins))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (SAMPLER + "def broken(:", 7, "invalid syntax"),
        (SAMPLER + "import no_such_package", 7, "ModuleNotFoundError"),
        (SAMPLER + "raise SystemExit(0)", 7, "SystemExit"),
        (SAMPLER_WITH_VALIDATOR.replace("CHECK", "1 / 0"), 7, "ZeroDivisionError"),
        (SAMPLER.replace("(Settings)", ""), 2, "must be a subclass of kpray.settings.Settings"),
        (SAMPLER.replace("float = 1", "list[int] = []"), 4, "`rate` must hold a number"),
        (SAMPLER.replace("rate", "k"), 4, "`k` already sets another part of a trial"),
        (SAMPLER.replace("rate", "epochs"), 4, "`epochs` already sets another part of a trial"),
        (SAMPLER.replace("options.skip + k", "k / 0"), 6, "ZeroDivisionError"),
        (SAMPLER.replace("options, rng", "options"), 5, "takes 3 positional arguments"),
        (SAMPLER.replace("+ k", "+ 1"), 5, "returned 1 indices, but k is 4"),
        (SAMPLER.replace("range(", "[0, 1, 2, -1] or ("), 5, "indices must be in [0, 29], got -1"),
        (SAMPLER.replace("range(", "[0, 1, 2, 1] or ("), 5, "returned the index 1 more than once"),
        (SAMPLER.replace("range(", "pool.texts[:k] or ("), 5, "cannot be interpreted as an integer"),
        (METHOD.replace("def predict", "def guess"), 6, "this file has fit"),
        (METHOD + "LEARNS_FROM = 'all'", 10, "LEARNS_FROM must be one of"),
        (METHOD + "METRICS = ('f1',)", 10, "kpray computes 'f1' itself"),
        (METHOD + "def work(options, k, has_source): pass", 10, "work: float() argument"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_invalid_plugin_error_names_the_plugin_line(write_sweep, build_job_plan, text, line, message):
    with pytest.raises(kpray.InputError, match=rf"mine\.py, line {line}: .*{re.escape(message)}"):
        build_job_plan(write_sweep(text))


def test_source_requires_source_documents(write_sweep, build_job_plan):
    with pytest.raises(kpray.InputError, match="needs `source_documents"):
        build_job_plan(write_sweep(METHOD, {"source": "demo-abstracts"}))
    [job] = build_job_plan(
        write_sweep(METHOD + "def source_documents(options, k): return 3", {"source": "demo-abstracts"})
    ).jobs
    assert len(job.training.source) == 3


@pytest.fixture
def execute_plugin(write_sweep, build_job_plan, tmp_path):
    """Return a function that executes a job as a worker does: from a pickle, and without the plug-in's file."""

    def execute(text, block=None):
        [job] = build_job_plan(write_sweep(text, block)).jobs
        (tmp_path / "mine.py").unlink()
        payload = pickle.dumps(make_serializable(job))
        assert b"kpray_plugin_" not in payload
        return list(execute_job(pickle.loads(payload), Hardware()))

    return execute


def test_decodings_share_one_training(execute_plugin):
    results = execute_plugin(METHOD, {"width": [1, 2]})
    distinct_predictions = [set(map(tuple, result.predictions["test"].values())) for result in results]
    assert distinct_predictions == [{((0, width, "KEY"),)} for width in (1, 2)]


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("options.threshold", "options.missing", 7, "AttributeError"),
        ("training.options.threshold", "type('T', (), {'report': {1}})", 6, "not JSON serializable"),
        ("Prediction(", "(", 8, "expected a Prediction, but it returned a list"),
        ("evaluation.documents", "'a'", 8, "the spans of 1 documents, but was given 5"),
        ("evaluation.decoding.width", "999", 8, ", got (0, 999)"),
        ("width)]", "width), (0, 2)]", 8, "overlap at word 0"),
        ("documents])", "documents], scores={'f1': 100})", 8, "the score 'f1', which METRICS does not list"),
    ],
)
def test_method_error_fails_its_trial_and_names_the_line(execute_plugin, old, new, line, message):
    [failure] = execute_plugin(METHOD.replace(old, new))
    assert re.search(rf"mine\.py, line {line}: .*{re.escape(message)}", failure.cause)


def test_a_traceback_quotes_the_source_without_the_file(execute_plugin):
    [failure] = execute_plugin(METHOD.replace("options.threshold", "options.missing"))
    assert "    return training.options.missing\n" in failure.traceback


def test_method_spec_has_the_declarations_of_the_plugin_and_otherwise_the_defaults():
    default_spec = load_plugin(PluginSource("mine.py", IMPORTS + METHOD)).spec
    assert (default_spec.learns_from, default_spec.predicts_types, default_spec.metrics) == ("picks", True, ())
    assert (default_spec.estimate_cost(None, 7, False), default_spec.build_notes(None, 0)) == (7, [])
    declarations = "LEARNS_FROM = 'episodes'\nMETRICS = ('a', Metric('b', False))\ndef notes(*_): return 'Note.'"
    spec = load_plugin(PluginSource("mine.py", IMPORTS + METHOD + declarations)).spec
    assert (spec.is_episodic, spec.supports_export, spec.build_notes(None, 0)) == (True, False, ["Note."])
    assert (spec.metric_names, spec.metric_directions) == (("a", "b"), {"b": False})


def test_sampler_cannot_modify_the_shared_pool():
    pool = Pool(["a", "b"], np.ones((2, 2)))
    text = "def pick(pool, k, options, rng):\n    pool.texts.reverse(); pool.embeddings[:] = 0\n    return [1]"
    assert load_plugin(PluginSource("mine.py", text)).pick(pool, 1, None, None) == [1]
    assert (pool.texts, pool.embeddings.sum()) == (["a", "b"], 4)


def test_the_example_sweep_plans_and_k_medoids_ignores_the_kmeans_seed(plan_sweep):
    planned = plan_sweep(EXAMPLES / "plugins.yaml")
    assert planned["sampler"].value_counts().to_dict() == {"random": 8, "stratified": 8, "k-medoids": 8}
