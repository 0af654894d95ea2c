"""Which installed distribution, and which version of it, a file belongs to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name


def origin_of(file: Path, sys_path: Sequence[str]) -> str | None:
    """Its name and version."""
    owner = None
    for dist in metadata.distributions(path=list(sys_path)):
        top = Path(str(dist.locate_file("")))
        name = file.relative_to(top).as_posix() if file.is_relative_to(top) else None
        if name and f"\n{name}," in f"\n{dist.read_text('RECORD')}":
            return _label(dist)
        # Debian's packages and eggs list no files, and an editable install lists only its pointer.
        if name and not dist.read_text("RECORD") and name.partition("/")[0].partition(".")[0] in _modules(dist):
            owner = owner or _label(dist)
        if any(map(file.is_relative_to, _pointed_at(dist, top))):
            owner = owner or f"{_label(dist)} (editable)"
    return owner


def modules_of(name: str, sys_path: Sequence[str]) -> list[str]:
    """What the distribution of this name is imported as."""
    dists = metadata.distributions(path=list(sys_path))
    named = (dist for dist in dists if canonicalize_name(dist.name or "") == canonicalize_name(name))
    return sorted({module for dist in named for module in _modules(dist) if not module.startswith("_")})


def _label(dist: metadata.Distribution) -> str:
    return f"{dist.name} {dist.version}"


def _listed(dist: metadata.Distribution) -> list[str]:
    return [line.partition(",")[0] for line in (dist.read_text("RECORD") or "").splitlines()]


def _modules(dist: metadata.Distribution) -> set[str]:
    tops = {path.partition("/")[0].removesuffix(".py") for path in _listed(dist) if path.endswith(".py")}
    named = tops or (dist.read_text("top_level.txt") or dist.name or "").split()
    return set(filter(str.isidentifier, named))


def _pointed_at(dist: metadata.Distribution, top: Path) -> Iterator[Path]:
    if '"editable"' in (dist.read_text("direct_url.json") or ""):
        for path in _listed(dist):
            with suppress(OSError, ValueError):
                if path.endswith(".pth"):
                    yield from (top / line for line in (top / path).read_text("utf-8").splitlines() if line)
