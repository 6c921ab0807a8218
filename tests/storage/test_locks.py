"""Trial locks between concurrent runs."""

from kpray.storage.locks import lock_trials


def test_a_trial_is_locked_by_one_run_until_it_ends(tmp_path):
    with lock_trials(tmp_path, ["a", "b"]) as first_ids, lock_trials(tmp_path, ["b", "c"]) as second_ids:
        assert (first_ids, second_ids) == ({"a", "b"}, {"c"})
    with lock_trials(tmp_path, ["b", "c"]) as locked_ids:
        assert locked_ids == {"b", "c"}


def test_locking_trials_keeps_a_users_json_file(tmp_path):
    (tmp_path / "mine.json").write_text("[]")
    with lock_trials(tmp_path, ["a"]) as locked_ids:
        assert locked_ids == {"a"}
    assert (tmp_path / "mine.json").exists()
