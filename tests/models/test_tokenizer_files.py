"""Planning reads a model's tokenizer files, which can be invalid."""

import pytest

from kpray.errors import InputError
from kpray.models import find_model


@pytest.mark.parametrize("content", ["{", "[]", "{}", '{"model": null}', '{"model": {"max_input_chars_per_word": 9}}'])
def test_invalid_tokenizer_json_is_named(content, tmp_path):
    for name, text in {"config.json": "{}", "model.safetensors": "", "tokenizer.json": content}.items():
        (tmp_path / name).write_text(text)
    model = find_model(str(tmp_path), tmp_path, download=False)
    with pytest.raises(InputError, match=r"tokenizer\.json: "):
        _ = model.encoder_identity, model.embedder_identity
