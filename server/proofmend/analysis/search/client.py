"""Asking for a search, and telling the user what it needs and what it goes without."""

import asyncio
import os
import re
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from proofmend.analysis.search.index import Hit
from proofmend.analysis.search.ranking import Found
from proofmend.analysis.worker import NoAnswerError, Worker
from proofmend.core.errors import SetupError, how_to_install
from proofmend.core.events import Emit, Notice, Step
from proofmend.core.text import encodable, truncate_middle

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_EXTRA = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_BUDGET_SECONDS = 10
"""For indexing in one search, and as much again for embedding. The next search goes on from there."""
_LOADING_SECONDS = 60
_LONGEST_SECONDS = 120


class Finder:
    """Its process starts with the first search, and must be closed."""

    def __init__(self, folder: Path, home: Path, model: str | None, root: Path, emit: Emit) -> None:
        """It searches `folder`, and keeps its index in `home`. `model` is the setting, whose paths start at `root`."""
        self._folder = folder
        self._model = model
        self._root = root
        self._emit = emit
        self._worker = Worker("proofmend.analysis.search.ranking", home)
        self._searching = asyncio.Lock()
        self._has_meaning: bool | None = None
        """Whether the process has a model. None until that has been tried."""

    @property
    def has_meaning(self) -> bool:
        return bool(self._has_meaning)

    async def search(self, paths: Iterable[str], query: str, below: str, most: int) -> Found:
        """`paths` are all the files that may be read, and the hits are those in the folder or file `below`."""
        code = [path for path in paths if path.endswith(".py") and path == encodable(path)]
        question = {"folder": self._folder, "paths": code, "below": below, "query": encodable(query), "most": most}
        async with self._searching:
            try:
                if self._has_meaning is None:
                    self._has_meaning = await self._load()
                found = await self._worker.ask("search", _LONGEST_SECONDS, seconds=_BUDGET_SECONDS, **question)
            except BaseException as error:
                self._has_meaning = self._has_meaning and None  # the model has gone with the process
                if isinstance(error, NoAnswerError):
                    advice = "It needs room in the cache folder, and a Python whose SQLite has FTS5. Try search."
                    raise SetupError("no-answer", "The search by meaning failed.", advice) from None
                raise
        return Found([Hit(**hit) for hit in found["hits"]], found["unread"], found["unembedded"])

    async def close(self) -> None:
        await self._worker.close()

    async def _load(self) -> bool:
        has_extra = all(map(find_spec, _EXTRA))
        if self._model == "none" or not (self._model or has_extra):
            return False
        if not has_extra:
            advice = how_to_install("search")
            return self._go_without(f"embeddingModel needs the `search` extra. {advice}")
        # A repository must not be able to supply the default, by having a folder of that name.
        name, folder = self._model or DEFAULT_MODEL, self._root / os.path.expanduser(self._model or "")
        model = str(folder) if self._model and folder.is_dir() else name
        if model != str(folder) and not _HUB_NAME.fullmatch(name):
            return self._go_without(f"{name} is neither a folder nor a hub's OWNER/NAME. Correct embeddingModel.")
        if (fault := await self._fault(model, may_download=False)) == "":
            size = " (24 MB)" * (name == DEFAULT_MODEL)
            notice = f"Downloading {name}{size} from the model hub, once, to search by meaning. No code is sent."
            self._emit(Notice(f"{notice} Set embeddingModel to none to go without."))
            self._emit(Step("Downloading the embedding model"))
            fault = await self._fault(model, may_download=True)
        advice = "Set embeddingModel to a folder that holds a model, or to none."
        return fault is None or self._go_without(
            f"{name} cannot be fetched or loaded ({truncate_middle(fault, 300).rstrip('.')}). {advice}"
        )

    async def _fault(self, model: str, may_download: bool) -> str | None:
        try:
            fault: str | None = await self._worker.ask("load", _LOADING_SECONDS, model=model, may_download=may_download)
        except NoAnswerError:
            return f"it crashed, or took more than {_LOADING_SECONDS} s"
        return fault

    def _go_without(self, why: str) -> bool:
        self._emit(Notice(f"Code is searched by its words alone: {why}"))
        return False
