"""Permission rules, which allow a tool call, deny it, or have the user asked."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

from proofmend.core.braces import close_up_braces, expand_braces
from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings

Effect = Literal["allow", "ask", "deny"]
_RULE = re.compile(r"\s*([\w*-]+)\s*(?:\((.+)\))?\s*", re.DOTALL)
_ANY_FOLDERS = re.compile(r"(?<![^/{,])\*\*/")
MCP = "mcp__"
"""The name of an MCP server's tool begins with this: mcp__SERVER__TOOL."""


@dataclass(frozen=True)
class PermissionTarget:
    """One thing that a call would do: a path that it touches, or one part of a command."""

    text: str
    aliases: tuple[str, ...] = ()
    """Other spellings of the text. They can get the call denied or asked about, but never allowed."""
    is_opaque: bool = False
    """True if the text does not show what the call would do."""
    default: Effect = "allow"
    why: str = ""
    """The reason for a default other than `allow`."""
    whole: str | None = None
    """The whole command, if the text is part of one. A part's input can change what it does."""

    @property
    def approval(self) -> str:
        """The text that is remembered when the user answers "always"."""
        return self.text if self.whole is None else self.whole


@dataclass(frozen=True)
class PermissionDecision:
    """What the rules say about one target of a call, and why."""

    effect: Effect
    target: PermissionTarget
    why: str = ""


@dataclass(frozen=True)
class Rule:
    """One rule from the settings, written `tool` or `tool(pattern)`, where `*` stands for any text."""

    effect: Effect
    tool: str
    pattern: str | None

    def __str__(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"

    @property
    def specificity(self) -> tuple[int, int]:
        return len((self.pattern or "").replace("*", "")), len(self.tool.replace("*", ""))

    def is_for(self, tools: Iterable[str]) -> bool:
        return any(_matches(self.tool, tool) for tool in tools)

    def covers(self, target: PermissionTarget) -> bool:
        if self.pattern in (None, "*"):
            return True
        if self.effect == "allow":
            return not target.is_opaque and _matches(self.pattern, target.text)
        return any(_matches(self.pattern, text) for text in (target.text, *target.aliases))


def _matches(pattern: str, text: str) -> bool:
    """Return whether the text fits the pattern. `git push *` matches `git push` too, and `docs/*` matches `docs`."""
    first, *others = pattern.split("*")
    if not others:
        return text == pattern
    *middle, last = others
    position = len(first) if text.startswith(first) else -1
    for piece in middle:
        if position >= 0 and (position := text.find(piece, position)) >= 0:
            position += len(piece)
    fits = 0 <= position <= len(text) - len(last) and text.endswith(last)
    return fits or (pattern.endswith((" *", "/*")) and _matches(pattern[:-2], text))


class Permissions:
    """Decides on tool calls from the user's rules. A denial always wins, and then the most specific rule."""

    def __init__(self, settings: Settings, tools: Collection[str], approved: Iterable[tuple[str, str]] = ()) -> None:
        """`tools` names every tool but those of MCP servers. `approved` holds the user's "always" answers."""
        written: dict[Effect, tuple[str, ...]] = {"allow": settings.allow, "ask": settings.ask, "deny": settings.deny}
        self.approved = set(approved)
        parsed = (_parse(effect, text, tools) for effect, texts in written.items() for text in texts)
        self.rules = [each for rule in parsed for each in _expand(rule)]

    def decide(self, tool: str, group: str | None, target: PermissionTarget) -> PermissionDecision:
        rules = [rule for rule in self.rules if rule.is_for(filter(None, (tool, group)))]
        matching = [rule for rule in rules if rule.covers(target)]
        if denial := next((rule for rule in matching if rule.effect == "deny"), None):
            return PermissionDecision("deny", target, f"the rule {denial} denies it")
        if target.default == "deny" and not any(r.effect == "allow" and r.pattern == target.text for r in matching):
            return PermissionDecision("deny", target, target.why)
        if (tool, target.approval) in self.approved and not target.is_opaque:
            return PermissionDecision("allow", target)
        if target.is_opaque and any(rule.effect != "allow" for rule in rules):
            return PermissionDecision("ask", target, "what it would run cannot be checked against your rules")
        if best := max(matching, key=lambda rule: (rule.specificity, rule.effect == "ask"), default=None):
            why = f"your rule {best} says to ask" if best.effect == "ask" else ""
            return PermissionDecision(best.effect, target, why)
        return PermissionDecision(target.default, target, target.why)


def _parse(effect: Effect, text: str, tools: Collection[str]) -> Rule:
    if not (match := _RULE.fullmatch(text)):
        advice = "Write TOOL or TOOL(PATTERN), such as run_command(git push *)."
        raise SetupError("bad-rule", f"The {effect} rule {text!r} cannot be read.", advice)
    rule = Rule(effect, match[1], " ".join(match[2].split()).removeprefix("./") if match[2] else None)
    if rule.tool.startswith(MCP):  # only a running server can say which tools it has
        if "*" not in rule.tool and not rule.tool.removeprefix(MCP).partition("__")[2]:
            advice = f"Write {MCP}SERVER__TOOL, or {MCP}SERVER__* for all of a server's."
            raise SetupError("bad-rule", f"The {effect} rule {text!r} names no tool.", advice)
    elif not rule.is_for(tools):
        near = get_close_matches(rule.tool, tools, n=1)
        advice = f"Did you mean {near[0]}?" if near else f"The tools are {', '.join(tools)}."
        raise SetupError("bad-rule", f"The {effect} rule {text!r} names no known tool.", advice)
    return rule


def _expand(rule: Rule) -> list[Rule]:
    """Return the rule as it is written, since braces can be part of a name or of code, and each that it stands for."""
    pattern = _ANY_FOLDERS.sub("{**/,}", rule.pattern or "")  # as in a glob, there may be no folder at all
    if "{" not in pattern:
        return [rule]
    try:
        expanded = [each.strip().removeprefix("./") for each in expand_braces(close_up_braces(pattern))]
    except ValueError as error:
        message = f"The {rule.effect} rule {str(rule)!r} cannot be used: {error}."
        raise SetupError("bad-rule", message, "Use * in place of some of its braces.") from None
    return [replace(rule, pattern=each) for each in dict.fromkeys([rule.pattern, *expanded]) if each]
