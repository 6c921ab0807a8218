"""Properties of a tokenizer that enter trial IDs, read from its files so that planning does not import transformers."""

from pathlib import Path

from kpray.errors import InputError
from kpray.models.layout import read_config

# transformers rebuilds the tokenizers of these model types from their vocabularies. Each then gives a word the same
# tokens alone as after a space, provided that it is loaded with add_prefix_space=True.
_WORD_LEVEL_TYPES = {
    *("bert", "convbert", "distilbert", "electra", "ernie", "megatron-bert", "mobilebert", "mpnet", "squeezebert"),
    *("bart", "data2vec-text", "deberta", "ibert", "led", "longformer", "luke", "mvp", "roberta"),
    *("roberta-prelayernorm", "gpt2", "gpt_neo", "gpt_neox", "gptj", "opt"),
    *("albert", "camembert", "deberta-v2", "t5", "xlm-roberta", "xlm-roberta-xl", "xlnet", "flaubert", "xlm"),
}
_WORDPIECE_CLASSES = {
    *("Bert", "ConvBert", "DistilBert", "Electra", "Funnel", "LayoutLM", "MobileBert", "MPNet", "SqueezeBert"),
}
_WORD_LEVEL_CLASSES = _WORDPIECE_CLASSES | {
    *("Bart", "Deberta", "GPT2", "GPTNeoX", "LED", "Longformer", "Luke", "Mvp", "Roberta"),
    *("Albert", "Camembert", "DebertaV2", "T5", "XLMRoberta", "XLNet", "Flaubert", "Herbert", "XLM"),
}
_MIN_UPPERCASE_FRACTION = 0.01  # An uncased vocabulary has upper case only in a few added tokens.


def needs_word_context(directory: Path) -> bool:
    """Return whether the tokenizer gives a word other tokens alone than after a space, despite `add_prefix_space`."""
    model_type = read_config(directory / "config.json").get("model_type")
    if model_type in _WORD_LEVEL_TYPES and _read_class_name(directory) in {None, *_WORD_LEVEL_CLASSES}:
        return False
    if not (directory / "tokenizer.json").exists():
        return (directory / "merges.txt").exists()
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    except Exception as error:  # The tokenizers library raises plain exceptions.
        raise InputError(f"{directory / 'tokenizer.json'}: not a valid tokenizer: {error}") from None
    tokenizer.no_padding()
    word, pair = tokenizer.encode_batch(["a", "a a"], add_special_tokens=False)
    return 2 * word.ids != pair.ids


def has_undeclared_case(directory: Path) -> bool:
    """Return whether a WordPiece vocabulary is cased although `do_lower_case` is unset, which defaults to true."""
    if "do_lower_case" in read_config(directory / "tokenizer_config.json"):
        return False
    tokens = [token for token in _read_wordpiece_vocabulary(directory) if not token.startswith(("[", "<"))]
    return "The" in tokens or sum(token != token.lower() for token in tokens) > _MIN_UPPERCASE_FRACTION * len(tokens)


def is_bare_english(directory: Path) -> bool:
    """Return whether it has "The" and no tokenizer_config.json: cased encoders whose trial IDs carry no correction."""
    return not (directory / "tokenizer_config.json").exists() and "The" in _read_wordpiece_vocabulary(directory)


def _read_class_name(directory: Path) -> str | None:
    """Return the declared tokenizer class without its suffix: "Bert" for BertTokenizerFast."""
    for file_name in ("tokenizer_config.json", "config.json"):
        if class_name := read_config(directory / file_name).get("tokenizer_class"):
            return str(class_name).removesuffix("Fast").removesuffix("Tokenizer")
    return None


def _read_wordpiece_vocabulary(directory: Path) -> list[str]:
    """Return the tokens if transformers loads the tokenizer as BERT's, and an empty list otherwise."""
    if _read_class_name(directory) not in {None, *_WORDPIECE_CLASSES}:
        return []
    if any(path.suffix in (".model", ".codes") or path.name == "merges.txt" for path in directory.iterdir()):
        return []
    if (directory / "vocab.txt").exists():
        return (directory / "vocab.txt").read_text("utf-8", errors="replace").split("\n")
    match read_config(directory / "tokenizer.json"):
        case {"model": {"max_input_chars_per_word": _, "vocab": dict(vocabulary)}}:
            return list(vocabulary)
    return []
