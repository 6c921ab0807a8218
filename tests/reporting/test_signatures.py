"""kpray recognizes its own table files by their content, and no others."""

import pytest

from kpray.reporting.results import SweepResults
from kpray.reporting.signatures import is_report_file, list_table_files
from kpray.reporting.spec import TableSpec
from kpray.reporting.writing import write_tables


@pytest.mark.parametrize("text", ['a,"b"', "=1+1", "two\r\nlines", "| x |", "关键词", ""])
def test_written_files_are_recognized_for_any_axis_value_or_metric_name(make_trials, tmp_path, text):
    metric = " ".join(f"{text}x".split())
    trials = make_trials(1, 2, metric=metric, mean=text, notes=(text,)) + make_trials(None, mean="other")
    write_tables(tmp_path, {"größe.": TableSpec(metric=[metric, "f1"], caption=text)}, SweepResults(trials))
    assert all(map(is_report_file, tmp_path.iterdir()))
    assert len(list_table_files(tmp_path)) == 3


def test_a_relabelled_latex_copy_is_not_listed_for_removal(make_trials, tmp_path):
    write_tables(tmp_path, {}, SweepResults(make_trials(1, 2)))
    (tmp_path / "final.tex").write_text((tmp_path / "summary.tex").read_text().replace("tab:summary", "tab:final"))
    assert {path.stem for path in list_table_files(tmp_path)} == {"summary"}
