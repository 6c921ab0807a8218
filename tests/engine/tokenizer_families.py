"""Small tokenizers of each family, trained without a network and saved in the layouts that the hub has."""

import json
from pathlib import Path

import sentencepiece
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

TEXT = (
    "We study convolutional networks , and a network 's kernels . The Kernel doesn't cost 3.5 % ( e.g. in 2024 ) ; "
    "naïve Bayes beats a B-tree of 日本語 words , Straße or C++"
)
WORDS = TEXT.split()
SPECIAL_TOKENS = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}
GENERIC_CONFIG = {"tokenizer_class": "PreTrainedTokenizerFast", **SPECIAL_TOKENS}


def train_bpe(pre_tokenizer=None, normalizer=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizers.Sequence([]), normalizers.Sequence([])
    if pre_tokenizer:
        tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=380,
        special_tokens=[*SPECIAL_TOKENS.values(), "<mask>", "<|endoftext|>", "[CLS]", "[SEP]", "[PAD]", "[UNK]"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    if normalizer:  # It replaces the pre-tokenizer, as in Llama's and Gemma's files.
        tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizers.Sequence([]), normalizer
    tokenizer.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def write_generic(directory, pre_tokenizer, normalizer=None):
    train_bpe(pre_tokenizer, normalizer).save(str(directory / "tokenizer.json"))
    (directory / "tokenizer_config.json").write_text(json.dumps(GENERIC_CONFIG))


def write_byte_level(directory, add_prefix_space=False):
    write_generic(directory, pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space))


def write_merges(directory):
    train_bpe(pre_tokenizers.ByteLevel(add_prefix_space=False)).model.save(str(directory))


def write_wordpiece(directory, words=WORDS):
    characters = sorted(set("".join(words)))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *characters, *(f"##{c}" for c in characters)]
    (directory / "vocab.txt").write_text("\n".join(dict.fromkeys(tokens)) + "\n", "utf-8")


def write_sentencepiece(path: Path, **options):
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([TEXT] * 3),
            model_writer=file,
            vocab_size=120,
            hard_vocab_limit=False,
            character_coverage=1,
            minloglevel=2,
            **options,
        )


def write_deberta_v3(directory):
    """Write only spm.model, with the special tokens of microsoft/deberta-v3."""
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    special_tokens = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    write_sentencepiece(directory / "spm.model", **ids, **special_tokens)
    (directory / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')


_SPLIT_THEN_BYTES = [
    pre_tokenizers.Split(Regex(r" ?\p{L}+| ?[^\s\p{L}]+"), "isolated"),
    pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
]
_REPLACE_SPACE = normalizers.Replace(" ", "▁")

# For each family: the model type, the function that writes its tokenizer, and whether it needs word context.
FAMILIES = {
    "wordpiece": ("bert", write_wordpiece, False),
    "roberta": ("roberta", write_merges, False),
    "gpt2": ("gpt2", write_merges, False),
    "deberta": ("deberta", write_merges, False),
    "qwen": ("qwen3", write_merges, True),
    "modernbert": ("modernbert", write_byte_level, True),
    "generic byte-level in roberta": ("roberta", write_byte_level, True),
    "byte-level with prefix space": ("modernbert", lambda path: write_byte_level(path, True), False),
    "split byte-level": ("bert", lambda path: write_generic(path, pre_tokenizers.Sequence(_SPLIT_THEN_BYTES)), True),
    "metaspace": ("bert", lambda path: write_generic(path, pre_tokenizers.Metaspace()), False),
    "metaspace first": ("bert", lambda path: write_generic(path, pre_tokenizers.Metaspace("▁", "first")), False),
    "metaspace never": ("bert", lambda path: write_generic(path, pre_tokenizers.Metaspace("▁", "never")), True),
    "replaced space": ("bert", lambda path: write_generic(path, pre_tokenizers.Metaspace(), _REPLACE_SPACE), True),
    "t5": (
        "t5",
        lambda path: write_sentencepiece(path / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1),
        False,
    ),
    "xlm-roberta": ("xlm-roberta", lambda path: write_sentencepiece(path / "sentencepiece.bpe.model"), False),
    "deberta-v3": ("deberta-v2", write_deberta_v3, False),
}


def write_model(directory, model_type, write_tokenizer, **config_overrides):
    """Write one small random layer and a tokenizer, and return `directory`."""
    import torch
    from transformers import AutoConfig, AutoModel

    sizes = {"vocab_size": 400, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "d_ff": 16, "num_key_value_heads": 2}
    token_ids = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **sizes | token_ids | config_overrides)
    AutoModel.from_config(config).save_pretrained(directory)
    write_tokenizer(directory)
    return directory
