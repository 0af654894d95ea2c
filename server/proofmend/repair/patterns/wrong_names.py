"""One existing name, or one argument, in another's place."""

import ast
import itertools
import re
from collections.abc import Iterator
from functools import lru_cache

from proofmend.repair.patterns.misspellings import likeness, missing_name
from proofmend.repair.site import Edit, Mutation, MutationSite, Node, Priority

_KIND = "a wrong name"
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


def _partners(word: str, groups: str) -> list[str]:
    return [other for group in groups.split("|") if word in group.split() for other in group.split() if other != word]


@lru_cache(maxsize=4096)
def _are_kin(a: str, b: str) -> bool:
    """Spelt nearly alike, or differing only in a word such as `start` for `end`."""
    differing = [
        (x, y) for x, y in itertools.zip_longest(a.lower().split("_"), b.lower().split("_"), fillvalue="") if x != y
    ]
    return likeness(a, b) >= 0.75 or (
        len(differing) == 1 and differing[0][1] in _partners(differing[0][0], _PAIRED_WORDS)
    )


def _is_remote(site: MutationSite, name: str) -> bool:
    """Each name has many others that could stand for it, and there is no time to try them everywhere."""
    return site.suspect.likelihood < _LEAST_LIKELY and name != missing_name(site)


def wrong_variable(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Load) or _is_remote(site, node.id):
        return
    names = [name for name in site.local_names(node) if name not in ("self", "cls", "_")]
    is_missing = node.id == missing_name(site)
    if node.id.isupper():
        names = site.constants
    if node.id not in names and not is_missing:
        return
    for name in names:
        if name != node.id:
            is_unused = not site.reads[name]
            # Putting a variable to use is telling, unless it leaves another with nothing to do.
            is_telling = is_unused and (site.reads[node.id] > 1 or is_missing)
            is_usual = is_unused or is_missing or _are_kin(node.id, name)
            oddness = (
                Priority.INDICATED if is_telling and not is_missing else Priority.COMMON if is_usual else Priority.RARE
            )
            if site.reads[node.id] > 1 or is_unused or is_missing:
                yield Mutation(site.replace(node, name), oddness, _KIND, node)


def wrong_attribute(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if not isinstance(node, ast.Attribute) or not isinstance(node.value, ast.Name) or _is_remote(site, node.attr):
        return
    content = site.source.content
    siblings = re.findall(rf"\b(?:{node.value.id}|self)\.(\w+)", content) + re.findall(r"(?m)^    (\w+): ", content)
    is_missing = node.attr == missing_name(site)
    if is_missing and len(site.failure.attributes) <= 30:
        siblings = site.failure.attributes
    own_calls = f"{node.value.id}.{node.attr}(" in content
    for name in dict.fromkeys(siblings):
        is_kin = _are_kin(node.attr, name)
        if name != node.attr and (is_kin or is_missing or (f".{name}(" in content) == own_calls):
            edit = Edit(site.stop(node) - len(node.attr), site.stop(node), name)
            yield Mutation((edit,), Priority.COMMON if is_kin or is_missing else Priority.RARE, _KIND, node)


def opposite_function(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.Call) and (name := getattr(node.func, "id", None) or getattr(node.func, "attr", None)):
        for other in _partners(name, _OPPOSITES):
            yield Mutation(
                (Edit(site.stop(node.func) - len(name), site.stop(node.func), other),), Priority.COMMON, _KIND, node
            )


def swapped_arguments(site: MutationSite, node: Node) -> Iterator[Mutation]:
    if isinstance(node, ast.Call):
        values = [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg)]
        for first, second in itertools.combinations([v for v in values[:6] if not isinstance(v, ast.Starred)], 2):
            edits = site.replace(first, site.text(second)) + site.replace(second, site.text(first))
            is_telling = _is_named_for(site, node, first, second) or _is_named_for(site, node, second, first)
            yield Mutation(edits, Priority.INDICATED if is_telling else Priority.COMMON, "swapped arguments", node)
    elif isinstance(node, ast.BinOp) and not any(isinstance(side, ast.BinOp) for side in (node.left, node.right)):
        edits = site.replace(node.left, site.text(node.right)) + site.replace(node.right, site.text(node.left))
        if isinstance(node.op, ast.Sub | ast.Div | ast.FloorDiv | ast.Mod):
            yield Mutation(edits, Priority.RARE, "swapped operands", node)


def _is_named_for(site: MutationSite, call: ast.Call, value: ast.expr, place: ast.expr) -> bool:
    """`value` has the name of the parameter that `place` is passed as."""
    parameters = [keyword.arg for keyword in call.keywords if keyword.value is place]
    for found in site.vocabulary.callees(call) if place in call.args else ():
        assert not isinstance(found.node, ast.ClassDef)
        names = [a.arg for a in (*found.node.args.posonlyargs, *found.node.args.args) if a.arg not in ("self", "cls")]
        parameters += names[call.args.index(place) :][:1]
    return (getattr(value, "id", None) or getattr(value, "attr", "")).lstrip("_") in parameters
