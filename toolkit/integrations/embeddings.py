"""An `embed` function that runs a small model on the CPU, for search by meaning."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from toolkit.errors import needs_extra
from toolkit.locks import Lock

with needs_extra("embeddings"):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import constants, hf_hub_download, snapshot_download
    from huggingface_hub.errors import EntryNotFoundError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

# Where exports keep their weights. The 8-bit ones come first, as they are smaller and faster.
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_SETTINGS = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", _POOLING]

_lock = Lock()


def local(model: str | os.PathLike[str] = DEFAULT_MODEL) -> Callable[[list[str]], list[list[float]]]:
    """Load a model, and return the function for `embed=`.

    Args:
        model: A folder with an ONNX model and its tokenizer, or the name of one on the Hugging Face hub,
            which is downloaded the first time.
    """
    is_folder = not isinstance(model, str) or os.path.isdir(model) or model.startswith((".", "/", "~"))
    folder = Path(model).expanduser().resolve() if is_folder else _fetch(str(model))
    weights = _weights_in(folder)
    if not weights:
        raise FileNotFoundError(f"'{model}' has no ONNX model: none of {', '.join(_WEIGHTS)}.")
    with _lock:
        return _load(folder, weights)


@cache  # the same function each time, so that the vectors that it has given are used again
def _load(folder: Path, weights: str) -> Callable[[list[str]], list[list[float]]]:
    encoder = TextEmbedding(
        _register(folder, weights),
        cache_dir=str(folder),  # or it would make a folder of its own, which nothing here needs
        specific_model_path=str(folder),
        providers=["CPUExecutionProvider"],
    )

    def embed(texts: list[str]) -> list[list[float]]:
        return [vector.tolist() for vector in encoder.embed(texts)]

    return embed


def _fetch(name: str) -> Path:
    """Return a model's folder in the hub's cache. One that is already there needs no network."""
    with suppress(FileNotFoundError):
        folder = Path(snapshot_download(name, allow_patterns=_SETTINGS, local_files_only=True))
        if _weights_in(folder):
            return folder
    # Users of a mirror set this to years, and the hub's HTTP client overflows past 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 60 * 60)
    folder = Path(snapshot_download(name, allow_patterns=_SETTINGS))
    for weights in _WEIGHTS:  # they come last, so a folder that has them is whole
        with suppress(EntryNotFoundError):
            hf_hub_download(name, weights, revision=folder.name)
            break
    return folder


def _weights_in(folder: Path) -> str | None:
    return next((name for name in _WEIGHTS if (folder / name).is_file()), None)


@cache  # a name can be registered only once
def _register(folder: Path, weights: str) -> str:
    """Describe a model to fastembed, which loads only those that it knows. Return its name there."""
    name = (folder / weights).as_uri()
    uses_first_token = _read_json(folder / _POOLING).get("pooling_mode_cls_token")
    TextEmbedding.add_custom_model(
        name,
        pooling=PoolingType.CLS if uses_first_token else PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(url=name),
        dim=_read_json(folder / "config.json").get("hidden_size", 0),
        model_file=weights,
    )
    return name


def _read_json(path: Path) -> dict[str, int]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
