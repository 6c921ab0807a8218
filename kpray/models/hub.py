"""Finding models in the Hugging Face cache, and downloading them."""

from pathlib import Path

from kpray.errors import InputError
from kpray.files import write_atomically
from kpray.models import layout

_OFFLINE_HINT = "on a machine with a network, `kpray download SWEEP` fetches it"
_TOKEN_HINT = "set HF_TOKEN to the token of an account with access, on every machine that runs trials"


def find_snapshot(repository: str, revision: str) -> Path | None:
    """Return the cached directory of `repository` at `revision`, or None if it is missing or incomplete."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(repository, "config.json", revision=revision)
    if not isinstance(config, str):
        return None
    snapshot = Path(config).parent
    return snapshot if layout.has_all_weights(snapshot) and layout.has_tokenizer(snapshot) else None


def has_embedder_files(repository: str, revision: str) -> bool:
    """Return whether the cache holds the sentence-transformers modules of `repository`, or records that it has none."""
    from huggingface_hub import try_to_load_from_cache

    modules_file = try_to_load_from_cache(repository, "modules.json", revision=revision)
    if not isinstance(modules_file, str):
        return modules_file is not None
    snapshot = Path(modules_file).parent
    return all(
        layout.has_all_weights(snapshot / path) if class_name == "Dense" else (snapshot / path).is_dir()
        for path, class_name in layout.read_modules(snapshot).items()
        if class_name in ("Dense", "Pooling")
    )


def download_snapshot(repository: str, revision: str) -> Path:
    """Download the files that loading reads, and return their directory in the cache.

    The weights come last, so that an interrupted download never looks complete. `snapshot_download` is not used: it
    has no file order, and if the hub refuses the file listing it can return a partial cached snapshot without an error.

    Raises:
        InputError: If the download fails. The message names the cause.
    """
    from huggingface_hub import hf_hub_download, model_info

    def download_file(path: str) -> Path:
        return Path(hf_hub_download(repository, path, revision=revision))

    try:
        paths = [file.rfilename for file in model_info(repository, revision=revision).siblings or []]
        if "config.json" not in paths or not layout.select_weight_names(path for path in paths if "/" not in path):
            raise InputError("it has no top-level config.json with *.safetensors or pytorch_model.bin")
        snapshot = download_file("config.json").parent
        if "modules.json" in paths:
            download_file("modules.json")
        else:  # Record the file as missing. huggingface_hub does not do so after a mirror's plain 404.
            write_atomically(snapshot.parent.parent / ".no_exist" / snapshot.name / "modules.json", b"")
        for path in layout.select_loaded_files(paths, layout.read_modules(snapshot)):
            download_file(path)
    except Exception as error:
        cause = _describe_error(error, revision)
        raise InputError(f"model '{repository}' is not a directory, and could not be downloaded: {cause}") from None
    if not layout.has_tokenizer(snapshot):
        raise InputError(f"model '{repository}' has no tokenizer files; save it with a tokenizer in a directory")
    return snapshot


def _describe_error(error: BaseException, revision: str) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:  # It wraps a 403 or a lost connection.
        error = error.__cause__
    message = " ".join(str(error).split())
    if isinstance(error, errors.OfflineModeIsEnabled):
        return f"offline mode is enabled by HF_HUB_OFFLINE; {_OFFLINE_HINT}"
    if isinstance(error, InputError):
        return message
    if not isinstance(error, errors.HfHubHTTPError):
        return f"{message.rstrip('.')}; {_OFFLINE_HINT}"
    status_code = error.response.status_code
    status = f"HTTP {status_code}: {error.server_message}" if error.server_message else f"HTTP {status_code}"
    if isinstance(error, errors.GatedRepoError):
        return f"it is gated ({status}); accept its conditions on its hub page, and {_TOKEN_HINT}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"it has no revision '{revision}' ({status})"
    if isinstance(error, errors.RepositoryNotFoundError) or status_code in (401, 404):
        return f"it does not exist or is private ({status}); check the name, or {_TOKEN_HINT}"
    if status_code == 403:
        return f"access was denied ({status}); {_TOKEN_HINT}"
    return message
