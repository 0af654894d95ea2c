"""Loads and runs a sentence-embedding model in ONNX form. Only this module needs the `search` extra."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

# The runtime reports to its makers unless this is set before it loads.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer, Truncation

_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_MOST_TOKENS = 128
_MOST_THREADS = 4


class Embedder:
    """Turns text into vectors with the model in a folder, and compares them."""

    def __init__(self, folder: Path) -> None:
        if not (weights := _weights_in(folder)):
            raise FileNotFoundError(f"it needs {_TOKENIZER}, and model.onnx beside that or in onnx/")
        self.identity = f"{weights.resolve()}:{weights.stat().st_mtime_ns}"
        """Names this model. Vectors can be compared only if they come from models with the same identity."""
        self._tokenizer = Tokenizer.from_file(folder / _TOKENIZER).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(_MOST_THREADS, max(1, (os.cpu_count() or 1) // 2))
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self.embed("A model of another kind fails here, and not in a search.")

    def embed(self, text: str) -> bytes:
        """Return the vector of one text. There are no batches, as a quantised model's answer depends on the batch."""
        tokens = self._tokenizer.encode(text, padding=None, truncation=Truncation(_MOST_TOKENS))
        known = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        (output,) = self._session.run(None, {name: np.array([known[name]], np.int64) for name in self._inputs})[0]
        vector = output.mean(axis=0) if output.ndim == 2 else output
        return bytes((vector / np.linalg.norm(vector)).astype(np.float16))

    def similarities(self, text: str, vectors: Mapping[int, bytes]) -> dict[int, float]:
        wanted = np.frombuffer(self.embed(text), np.float16).astype(np.float32)
        rows = np.frombuffer(b"".join(vectors.values()), np.float16).reshape(-1, len(wanted))
        return dict(zip(vectors, (rows @ wanted).tolist(), strict=True))


def find_downloaded(name: str) -> Path | None:
    """Return the model's folder in the hub's cache, if it is there. The hub is not asked."""
    from huggingface_hub import try_to_load_from_cache

    tokenizer = try_to_load_from_cache(name, _TOKENIZER)
    return Path(tokenizer).parent if isinstance(tokenizer, str) and _weights_in(Path(tokenizer).parent) else None


def download(name: str) -> Path:
    """Download a model from the hub, and return its folder."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import RemoteEntryNotFoundError

    get_hf_file_metadata(hf_hub_url(name, _TOKENIZER))  # offline, this fails at once, where a download would retry
    folder = Path(hf_hub_download(name, _TOKENIZER)).parent
    for weights in _WEIGHTS:
        with suppress(RemoteEntryNotFoundError):
            hf_hub_download(name, weights)
            break
    return folder


def _weights_in(folder: Path) -> Path | None:
    files = (folder / name for name in _WEIGHTS if (folder / _TOKENIZER).is_file())
    return next(filter(Path.is_file, files), None)
