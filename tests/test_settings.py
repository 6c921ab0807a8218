"""The settings validation that sweep files, `train`, `pick` and plug-ins share."""

import pickle

import pytest

from kpray.settings import Count, SettingError, Settings, parse_settings, validate_field_types, validate_keys


class Options(Settings):
    epochs: Count
    shares: tuple[float, ...] | None = None


@pytest.mark.parametrize(
    ("values", "message"),
    [({"epochs": 0}, "epochs cannot be 0: expected greater than or equal to 1"), ({}, "epochs: this key is required")],
)
def test_an_error_names_its_key_and_survives_pickling(values, message):
    with pytest.raises(SettingError) as error_info:
        parse_settings(Options, values)
    error = pickle.loads(pickle.dumps(error_info.value))
    assert (error.key, str(error)) == ("epochs", message)


def test_an_unknown_key_gets_a_suggestion():
    with pytest.raises(SettingError, match="mine has no setting 'epoch'; did you mean 'epochs'"):
        validate_keys("mine", {"epoch": 1}, Options)


def test_a_field_must_be_hashable():
    class ListOptions(Options):
        names: list[str]

    validate_field_types(Options)
    with pytest.raises(SettingError, match="`names` must hold"):
        validate_field_types(ListOptions)
