"""Sends searches to the search worker, and tells the user when an embedding model is downloaded or unavailable."""

import asyncio
import os
import re
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from proofmend.analysis.search.index import Hit
from proofmend.analysis.search.ranking import LoadResult, SearchResult
from proofmend.analysis.worker import AnalysisWorker, NoAnswerError
from proofmend.core.errors import SetupError, how_to_install
from proofmend.core.events import Emit, Notice, Step
from proofmend.core.text import encodable, truncate_middle

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_BUDGET_SECONDS = 10
"""The time that one search spends on indexing, and again on embedding. The next search goes on from there."""
_LOADING_SECONDS = 60
_LONGEST_SECONDS = 120


class Finder:
    """Searches a folder's code by words and by meaning.

    Its process starts with the first search, and must be closed.
    """

    def __init__(self, folder: Path, home: Path, model: str | None, root: Path, emit: Emit) -> None:
        """The index of `folder` is kept in `home`. `model` is the setting, whose paths start at `root`."""
        self._folder = folder
        self._model = model
        self._root = root
        self._emit = emit
        self._worker = AnalysisWorker("proofmend.analysis.search.ranking", home)
        self._searching = asyncio.Lock()
        self.has_embeddings: bool | None = None
        """Whether the worker has an embedding model. It is None until loading one has been tried."""

    async def search(self, paths: Iterable[str], query: str, below: str, most: int) -> SearchResult:
        """Search the folder or file `below`. `paths` are all the files that may be read."""
        code = [path for path in paths if path.endswith(".py") and path == encodable(path)]
        arguments = {"folder": self._folder, "paths": code, "below": below, "query": encodable(query), "most": most}
        async with self._searching:
            try:
                if self.has_embeddings is None:
                    self.has_embeddings = await self._load()
                found = await self._worker.ask("search", _LONGEST_SECONDS, seconds=_BUDGET_SECONDS, **arguments)
            except BaseException as error:
                self.has_embeddings = self.has_embeddings and None  # the model has gone with the process
                if isinstance(error, NoAnswerError):
                    advice = "It needs room in the cache folder, and a Python whose SQLite has FTS5. Try search."
                    raise SetupError("no-answer", "The search by meaning failed.", advice) from None
                raise
        return SearchResult([Hit(**hit) for hit in found["hits"]], found["unread"], found["unembedded"])

    async def close(self) -> None:
        await self._worker.close()

    async def _load(self) -> bool:
        """Load the embedding model, downloading it if needed, and return whether there is one."""
        has_extra = all(map(find_spec, _EXTRA))
        if self._model == "none" or not (self._model or has_extra):
            return False
        if not has_extra:
            return self._use_words_only(f"embeddingModel needs the `search` extra. {how_to_install('search')}")
        # A repository must not be able to supply the default, by having a folder of that name.
        name, folder = self._model or DEFAULT_MODEL, self._root / os.path.expanduser(self._model or "")
        model = str(folder) if self._model and folder.is_dir() else name
        if model != str(folder) and not _HUB_NAME.fullmatch(name):
            problem = f"{name} is neither a folder nor a Hugging Face model's OWNER/NAME."
            return self._use_words_only(f"{problem} Correct the embeddingModel setting.")
        if (loaded := await self._ask_to_load(model, may_download=False)).needs_download:
            size = " (24 MB)" if name == DEFAULT_MODEL else ""
            notice = f"Downloading {name}{size} from Hugging Face, once, to search by meaning. No code is sent."
            self._emit(Notice(f"{notice} Set embeddingModel to none to go without."))
            self._emit(Step("Downloading the embedding model"))
            loaded = await self._ask_to_load(model, may_download=True)
        if not loaded.error:
            return True
        why = f"{name} cannot be fetched or loaded ({truncate_middle(loaded.error, 300).rstrip('.')})."
        return self._use_words_only(f"{why} Set embeddingModel to a folder that holds a model, or to none.")

    async def _ask_to_load(self, model: str, may_download: bool) -> LoadResult:
        try:
            answer = await self._worker.ask("load", _LOADING_SECONDS, model=model, may_download=may_download)
        except NoAnswerError:
            return LoadResult(error=f"it crashed, or took more than {_LOADING_SECONDS} s")
        return LoadResult(**answer)

    def _use_words_only(self, why: str) -> bool:
        self._emit(Notice(f"Code is searched by its words alone: {why}"))
        return False
