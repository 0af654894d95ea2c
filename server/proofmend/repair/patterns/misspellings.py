"""A name that does not exist, as the error itself says."""

import ast
import builtins
import re
import sys
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from proofmend.analysis.imports import module_parts
from proofmend.repair.site import Edit, Mutation, MutationSite, Node, Priority, assigned_names

_KIND = "a misspelt name"
_MISSING = re.compile(
    r"(?:name|variable|no attribute|keyword argument|No module named) '(?:[\w.]+\.)?(\w+)'|^'(\w+)'$",
)
_NEAR = 0.7
_MOST_TRIED = 4


def missing_name(site: MutationSite) -> str | None:
    match = _MISSING.search(site.failure.message)
    return match and (match[1] or match[2])


def likeness(a: str, b: str) -> float:
    if a.lower().strip("_") == b.lower().strip("_") or (len(a) > 2 and sorted(a) == sorted(b)):
        return 0.95
    if 2 * sum(min(a.count(letter), b.count(letter)) for letter in set(a)) < _NEAR * (len(a) + len(b)) - 0.01:
        return 0  # they share too few letters to be near, which is far quicker to see
    return SequenceMatcher(None, a, b).ratio()


def misspelt_use(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if not (wrong := missing_name(site)) or not _spelling(site, node, wrong, wrong):
        return
    known = set(_alternatives(site, node)) - {wrong}
    renamed = [name for name in site.vocabulary.renamed_to(wrong) if name in known]
    near = sorted(
        (name for name in known if likeness(wrong, name) >= _NEAR), key=lambda name: (-likeness(wrong, name), name)
    )
    for right in dict.fromkeys([*renamed, *near[:_MOST_TRIED]]):
        # The same misspelling further on would be the next error.
        everywhere = [
            e
            for other in (*site.parents, site.root)
            if type(other) is type(node)
            for e in _spelling(site, other, wrong, right)
        ]
        is_best = right in renamed or (not renamed and likeness(wrong, right) == likeness(wrong, near[0]))
        is_best &= (
            site.vocabulary.uses(right) >= site.vocabulary.uses(wrong)
            or right in renamed
            or not _is_stored(site, right)
        )
        kind = "a rename left half done" if right in renamed else _KIND
        for edits in dict.fromkeys([tuple(sorted(everywhere)), _spelling(site, node, wrong, right)]):
            yield Mutation(
                edits,
                Priority.INDICATED if is_best else Priority.COMMON,
                kind,
                node,
                equivalence_key=frozenset({wrong, right}),
            )
    if isinstance(node, ast.Name) and "self" in site.local_names(node) and f"self.{wrong}" in site.source.content:
        yield Mutation(site.replace(node, f"self.{wrong}"), Priority.INDICATED, "a missing `self.`", node)


def misspelt_assignment(site: MutationSite, node: Node) -> Iterator[Mutation]:
    """A name that is assigned to once and never read, beside a nearly equal one."""
    if not isinstance(node, ast.Name | ast.Attribute) or not isinstance(node.ctx, ast.Store):
        return
    wrong = node.id if isinstance(node, ast.Name) else node.attr
    scope = site.source.text(site.suspect.lines) if isinstance(node, ast.Name) else site.source.content
    words = re.findall(r"\w+" if isinstance(node, ast.Name) else r"(?<=\.)\w+", scope)
    if words.count(wrong) != 1:
        return
    for right in dict.fromkeys([*filter(None, [missing_name(site)]), *words]):
        if right != wrong and right.isidentifier() and likeness(wrong, right) >= 0.8:
            is_rarer = site.vocabulary.uses(wrong) < site.vocabulary.uses(right)
            oddness = Priority.INDICATED if is_rarer else Priority.COMMON
            yield Mutation(
                _spelling(site, node, wrong, right), oddness, _KIND, node, equivalence_key=frozenset({wrong, right})
            )


def _is_stored(site: MutationSite, name: str) -> bool:
    return bool(re.search(rf"\b{name}\s*=[^=]", site.source.content))


def _alternatives(site: MutationSite, node: Node) -> Iterable[str]:
    if isinstance(node, ast.Name):
        return [*site.local_names(node), *assigned_names(site.source.tree.body), *vars(builtins)]
    if isinstance(node, ast.keyword):
        call = site.parents[node]
        callees = site.vocabulary.callees(call) if isinstance(call, ast.Call) else []
        own = [a.arg for found in callees for a in ast.walk(found.node) if isinstance(a, ast.arg)]
        return own or re.findall(r"\w+", site.source.content) + _COMMON_KEYWORDS
    if site.failure.missing_module:
        return [*(part for file in site.vocabulary.files for part in module_parts(file)), *sys.stdlib_module_names]
    return site.failure.attributes or re.findall(r"\w+", site.source.content)


_COMMON_KEYWORDS = ["key", "reverse", "default", "start", "encoding", "sep", "end", "maxsplit", "indent"]


def _spelling(site: MutationSite, node: ast.AST | None, wrong: str, right: str) -> tuple[Edit, ...]:
    """The edit that spells this node's name as `right`, if it is spelt `wrong`."""
    if isinstance(node, ast.Name | ast.Attribute) and getattr(node, "id", getattr(node, "attr", None)) == wrong:
        return (Edit(site.stop(node) - len(wrong), site.stop(node), right),)
    if isinstance(node, ast.keyword) and node.arg == wrong:
        return (Edit(site.start(node), site.start(node) + len(wrong), right),)
    if isinstance(node, ast.Import | ast.ImportFrom) and re.search(rf"\b{wrong}\b", site.text(node)):
        # Under a new name, the import takes the module's uses of the old one with it.
        uses = [n for n in ast.walk(site.source.tree) if isinstance(n, ast.Name) and n.id == wrong]
        statement = site.replace(node, re.sub(rf"\b{wrong}\b", right, site.text(node)))
        return (*statement, *(edit for use in uses for edit in site.replace(use, right) if site.text(use) == wrong))
    return ()
