"""The tool with which the model adds packages to the project."""

import re
from typing import Annotated

from pydantic import Field

from proofmend.agent.tool import ToolError
from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Step
from proofmend.core.text import format_list
from proofmend.dependencies.install import install
from proofmend.dependencies.installers.base import PackageRequest
from proofmend.dependencies.manifests import parse_requirement
from proofmend.dependencies.plan import plan_install
from proofmend.tools.context import ToolContext

MOST_PACKAGES = 30
_GROUP = re.compile(r"[A-Za-z0-9]([\w.-]{0,48}[A-Za-z0-9])?", re.ASCII)


async def add_dependency(
    context: ToolContext,
    packages: Annotated[list[str], Field(min_length=1, max_length=MOST_PACKAGES)],
    group: str = "",
    path: str = "",
    build: bool = False,
) -> str:
    """Add or upgrade packages, such as httpx or rich[jupyter]>=13, with the project's own installer, once the user has
    approved. This edits the manifest and the lock file, and later commands and tests have the packages. group is for
    development tools, such as dev. In a monorepo, path is the member's folder. Set build only if a package has no
    wheel.
    """
    assert context.approve_install
    if (group := group.strip()) and not _GROUP.fullmatch(group):
        raise ToolError("group is one name, such as dev. Leave it out for a dependency of the project itself.")
    request = PackageRequest(tuple(map(parse_requirement, packages)), "" if group == "main" else group, build)
    environment, shadow = context.environment, context.shadow
    await context.working_copy.check_out()
    place = shadow.resolve(path) if path.strip() else environment.members[0]
    member = environment.member_for(place)
    python, earlier = await environment.own_python(member), await environment.find_overlay(member)
    plan = await run_in_thread(plan_install, shadow, python, place, request, earlier)
    if refusal := await context.approve_install(plan):
        raise ToolError(refusal)

    context.emit(Step(f"Installing {format_list(plan.packages)}"))
    installed = await install(plan, environment.sandbox, environment.overlays)
    changed = [file for file, data in installed.files.items() if data != shadow.read(file)]
    for file in changed:
        await context.write(file, installed.files[file])
    overlay = installed.overlay
    context.show_user(f"installed {overlay.summary}" if overlay.packages else "installed already")
    lines = [
        f"Installed for your copy: {overlay.summary}." if overlay.packages else "All of that is installed already."
    ]
    if changed:
        lines.append(f"It changed: {format_list(changed)}")
    elif overlay.packages:
        lines.append(f"The project declares this already, so tell the user to run {overlay.how_to_update}.")
    if overlay.packages and context.working_copy.shell.jobs:
        await context.working_copy.shell.close()
        lines.append("Your background jobs were stopped, since they ran without these packages.")
    return "\n".join(lines)
