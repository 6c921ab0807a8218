"""What `kpray export` prints."""

from typer.testing import CliRunner

from kpray.cli import app
from kpray.commands import export


def test_settings_print_in_full_and_the_score_is_rounded(monkeypatch):
    result = {"learning_rate": 0.0002, "warmup": 0.125, "dev_f1": 41.23456}
    monkeypatch.setattr(export, "export_best_trial", lambda *_: result)
    printed = CliRunner().invoke(app, "export sweep.yaml -o model").output.split()
    assert printed[:6] == ["learning_rate", "0.0002", "warmup", "0.125", "dev_f1", "41.23"]
