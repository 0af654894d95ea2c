"""Patterns for a name that is misspelt, and for one existing name or argument in another's place."""

import ast
import builtins
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import lru_cache

from proofmend.analysis.imports import module_parts
from proofmend.repair.edits import CodeNode, TextEdit
from proofmend.repair.name_index import last_name
from proofmend.repair.site import COMMON, INDICATED, RARE, Mutation, MutationSite, names_bound_in

_WRONG = "a wrong name"
_LEAST_LIKELY = 0.005
_OPPOSITES = (
    "min max|any all|floor ceil|upper lower|isupper islower|lstrip rstrip strip|startswith endswith|ljust rjust"
    "|split rsplit|find rfind|index rindex|partition rpartition|append extend|keys values items|popleft pop"
    "|bisect_left bisect_right|union intersection|removeprefix removesuffix|encode decode|int float"
)
_PAIRED_WORDS = (
    "min max|start end stop|first last|left right|low high|lo hi|width height|row col column|x y z|i j k|a b"
    "|key value|src dst|source target|old new|before after|prev next|top bottom|lower upper|numerator denominator"
)
_MISSPELT = "a misspelt name"
_MISSING = re.compile(r"(?:name|variable|no attribute|keyword argument|No module named) '(?:[\w.]+\.)?(\w+)'|^'(\w+)'$")
_NEAR = 0.7
_MOST_TRIED = 4
_COMMON_KEYWORDS = ["key", "reverse", "default", "start", "encoding", "sep", "end", "maxsplit", "indent"]


def missing_name(site: MutationSite) -> str | None:
    """Return the name that the error says does not exist, if it names one."""
    match = _MISSING.search(site.failure.message)
    return match and (match[1] or match[2])


def likeness(a: str, b: str) -> float:
    """Return how alike two names are spelt, from 0 to 1."""
    if a.lower().strip("_") == b.lower().strip("_") or (len(a) > 2 and sorted(a) == sorted(b)):
        return 0.95
    if 2 * sum(min(a.count(letter), b.count(letter)) for letter in set(a)) < _NEAR * (len(a) + len(b)) - 0.01:
        return 0  # they share too few letters to be near, which is far quicker to see
    return SequenceMatcher(None, a, b).ratio()


def misspelt_use(site: MutationSite, node: CodeNode) -> Iterator[Mutation]:
    """Replace the missing name with one that it was renamed to, or that is spelt nearly alike."""
    if not (wrong := missing_name(site)) or not _spelling(site, node, wrong, wrong):
        return
    known = set(_alternatives(site, node)) - {wrong}
    renamed = [name for name in site.names.renamed_to(wrong) if name in known]
    scores = {name: score for name in sorted(known) if (score := likeness(wrong, name)) >= _NEAR}
    near = sorted(scores, key=lambda name: -scores[name])
    alike = [other for other in (*site.parents, site.root) if type(other) is type(node)]
    for right in dict.fromkeys([*renamed, *near[:_MOST_TRIED]]):
        # The same misspelling further on would be the next error.
        everywhere = sorted(edit for other in alike for edit in _spelling(site, other, wrong, right))
        is_nearest = not renamed and scores[right] == scores[near[0]]
        is_doubtful = site.names.uses(right) < site.names.uses(wrong) and _is_stored(site, right)
        priority = INDICATED if right in renamed or (is_nearest and not is_doubtful) else COMMON
        kind = "a rename left half done" if right in renamed else _MISSPELT
        for edits in dict.fromkeys([tuple(everywhere), _spelling(site, node, wrong, right)]):
            yield Mutation(edits, priority, kind, node, equivalence_key=frozenset({wrong, right}))
    if isinstance(node, ast.Name) and "self" in site.local_names(node) and f"self.{wrong}" in site.source.content:
        yield Mutation(site.replace(node, f"self.{wrong}"), INDICATED, "a missing `self.`", node)


def misspelt_assignment(site: MutationSite, node: ast.Name | ast.Attribute) -> Iterator[Mutation]:
    """Respell a name that is assigned once and never read, where there is a nearly equal one."""
    if not isinstance(node.ctx, ast.Store):
        return
    wrong = last_name(node)
    scope = site.source.text(site.suspect.lines) if isinstance(node, ast.Name) else site.source.content
    words = re.findall(r"\w+" if isinstance(node, ast.Name) else r"(?<=\.)\w+", scope)
    if words.count(wrong) != 1:
        return
    for right in dict.fromkeys([*filter(None, [missing_name(site)]), *words]):
        if right != wrong and right.isidentifier() and likeness(wrong, right) >= 0.8:
            priority = INDICATED if site.names.uses(wrong) < site.names.uses(right) else COMMON
            edits = site.replace_last_name(node, right)
            yield Mutation(edits, priority, _MISSPELT, node, equivalence_key=frozenset({wrong, right}))


def _is_stored(site: MutationSite, name: str) -> bool:
    return bool(re.search(rf"\b{name}\s*=[^=]", site.source.content))


def _alternatives(site: MutationSite, node: CodeNode) -> Iterable[str]:
    if isinstance(node, ast.Name):
        return [*site.local_names(node), *names_bound_in(site.source.tree.body), *vars(builtins)]
    if isinstance(node, ast.keyword):
        call = site.parents[node]
        callees = site.names.callees(call) if isinstance(call, ast.Call) else []
        own = [a.arg for found in callees for a in ast.walk(found.node) if isinstance(a, ast.arg)]
        return own or re.findall(r"\w+", site.source.content) + _COMMON_KEYWORDS
    if site.failure.missing_module:
        return [*(part for file in site.names.files for part in module_parts(file)), *sys.stdlib_module_names]
    return site.failure.attributes or re.findall(r"\w+", site.source.content)


def _spelling(site: MutationSite, node: ast.AST | None, wrong: str, right: str) -> tuple[TextEdit, ...]:
    """Return the edits that spell this node's name as `right`, if it is spelt `wrong`."""
    if isinstance(node, ast.Name | ast.Attribute) and last_name(node) == wrong:
        return site.replace_last_name(node, right)
    if isinstance(node, ast.keyword) and node.arg == wrong:
        return (TextEdit(site.start(node), site.start(node) + len(wrong), right),)
    if isinstance(node, ast.Import | ast.ImportFrom) and re.search(rf"\b{wrong}\b", site.text(node)):
        # Under a new name, the import takes the module's uses of the old one with it.
        uses = [n for n in ast.walk(site.source.tree) if isinstance(n, ast.Name) and n.id == wrong]
        statement = site.replace(node, re.sub(rf"\b{wrong}\b", right, site.text(node)))
        return (*statement, *(edit for use in uses for edit in site.replace(use, right) if site.text(use) == wrong))
    return ()


def _partners(word: str, groups: str) -> list[str]:
    return [other for group in groups.split("|") if word in group.split() for other in group.split() if other != word]


@lru_cache(maxsize=4096)
def _are_related(a: str, b: str) -> bool:
    """Return whether two names are spelt nearly alike, or differ only in a word such as `start` for `end`."""
    pairs = itertools.zip_longest(a.lower().split("_"), b.lower().split("_"), fillvalue="")
    differing = [(x, y) for x, y in pairs if x != y]
    is_one_word_apart = len(differing) == 1 and differing[0][1] in _partners(differing[0][0], _PAIRED_WORDS)
    return likeness(a, b) >= 0.75 or is_one_word_apart


def _is_too_unlikely(site: MutationSite, name: str) -> bool:
    """Return whether to skip this name. Many others could stand for it, and there is no time to try them everywhere."""
    return site.suspect.likelihood < _LEAST_LIKELY and name != missing_name(site)


def wrong_variable(site: MutationSite, node: ast.Name) -> Iterator[Mutation]:
    if not isinstance(node.ctx, ast.Load) or _is_too_unlikely(site, node.id):
        return
    names = [name for name in site.local_names(node) if name not in ("self", "cls", "_")]
    is_missing = node.id == missing_name(site)
    if node.id.isupper():
        names = site.constants
    if node.id not in names and not is_missing:
        return
    for name in names:
        is_unused, is_read_again = not site.reads[name], site.reads[node.id] > 1
        if name != node.id and (is_read_again or is_unused or is_missing):
            # Putting a variable to use is telling, unless it leaves another with nothing to do.
            is_telling = is_unused and is_read_again and not is_missing
            priority = COMMON if is_unused or is_missing or _are_related(node.id, name) else RARE
            yield Mutation(site.replace(node, name), INDICATED if is_telling else priority, _WRONG, node)


def wrong_attribute(site: MutationSite, node: ast.Attribute) -> Iterator[Mutation]:
    if not isinstance(node.value, ast.Name) or _is_too_unlikely(site, node.attr):
        return
    content = site.source.content
    siblings = re.findall(rf"\b(?:{node.value.id}|self)\.(\w+)", content) + re.findall(r"(?m)^    (\w+): ", content)
    is_missing = node.attr == missing_name(site)
    if is_missing and len(site.failure.attributes) <= 30:
        siblings = site.failure.attributes
    own_calls = f"{node.value.id}.{node.attr}(" in content
    for name in dict.fromkeys(siblings):
        is_related = _are_related(node.attr, name)
        if name != node.attr and (is_related or is_missing or (f".{name}(" in content) == own_calls):
            priority = COMMON if is_related or is_missing else RARE
            yield Mutation(site.replace_last_name(node, name), priority, _WRONG, node)


def opposite_function(site: MutationSite, node: ast.Call) -> Iterator[Mutation]:
    for other in _partners(last_name(node.func), _OPPOSITES):
        yield Mutation(site.replace_last_name(node.func, other), COMMON, _WRONG, node)


def swapped_arguments(site: MutationSite, node: CodeNode) -> Iterator[Mutation]:
    if isinstance(node, ast.Call):
        values = [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg)]
        for first, second in itertools.combinations([v for v in values[:6] if not isinstance(v, ast.Starred)], 2):
            edits = site.replace(first, site.text(second)) + site.replace(second, site.text(first))
            is_telling = _is_named_for(site, node, first, second) or _is_named_for(site, node, second, first)
            yield Mutation(edits, INDICATED if is_telling else COMMON, "swapped arguments", node)
    elif isinstance(node, ast.BinOp) and not any(isinstance(side, ast.BinOp) for side in (node.left, node.right)):
        edits = site.replace(node.left, site.text(node.right)) + site.replace(node.right, site.text(node.left))
        if isinstance(node.op, ast.Sub | ast.Div | ast.FloorDiv | ast.Mod):
            yield Mutation(edits, RARE, "swapped operands", node)


def _is_named_for(site: MutationSite, call: ast.Call, value: ast.expr, place: ast.expr) -> bool:
    """Return whether `value` has the name of the parameter that `place` is passed as."""
    parameters = [keyword.arg for keyword in call.keywords if keyword.value is place]
    for found in site.names.callees(call) if place in call.args else ():
        assert not isinstance(found.node, ast.ClassDef)
        names = [a.arg for a in (*found.node.args.posonlyargs, *found.node.args.args) if a.arg not in ("self", "cls")]
        parameters += names[call.args.index(place) :][:1]
    return last_name(value).lstrip("_") in parameters
