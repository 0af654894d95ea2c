"""Runs the behaviour diff on a project that a test has written."""

from proofmend.behaviour.compare import compare_behaviour
from proofmend.workspace.draft import Change, Draft

PLENTY = 60
"""A budget that these small projects never use up, so that a busy machine does not change the result."""


def draft_of(project, *edits):
    """A draft that makes each `(path, old, new)` edit."""
    changes = {}
    for path, old, new in edits:
        base = (project / path).read_bytes()
        content = changes[path].new if path in changes else base
        assert old.encode() in content, old
        changes[path] = Change(base, content.replace(old.encode(), new.encode(), 1))
    return Draft(changes)


async def compare(project, *edits, settings=None, **options):
    async with project.runner(**(settings or {})) as runner:
        return await compare_behaviour(runner, draft_of(project, *edits), **{"seconds": PLENTY, **options})


def by_function(found):
    """The most important difference of each function."""
    return {difference.function: difference for difference in reversed(found.differences)}
