"""Asks the user before packages are installed, and says all that the install would contact and run."""

from collections.abc import Iterator

from proofmend.agent.permissions import PermissionTarget
from proofmend.agent.tool import current_call
from proofmend.core.events import Choice
from proofmend.core.log import digest
from proofmend.core.markdown import block
from proofmend.core.trust import load_grants
from proofmend.dependencies.plan import InstallPlan
from proofmend.tasks.consent import ask_permission
from proofmend.tasks.turn import Turn

_TOOL = "add_dependency"


async def approve_install(turn: Turn, is_confined: bool, plan: InstallPlan) -> str | None:
    """Return why an install is refused, or None if it may go ahead.

    A rule can allow packages. What an untrusted repository has chosen, and building, only an answer can allow.
    """
    permissions, may_build = turn.permissions, plan.installer.request.may_build
    reason = "it installs packages, with the network open"
    packages = [PermissionTarget(name, (text,), default="ask", why=reason) for name, text in plan.packages.items()]
    decisions = [permissions.decide(_TOOL, None, target) for target in packages]
    decisions += [permissions.decide("edit_file", None, PermissionTarget(file)) for file in plan.files]
    if denial := next((decision for decision in decisions if decision.effect == "deny"), None):
        return f"Denied ({denial.target.text}): {denial.why}. Do not try to get around that."
    asks = [decision for decision in decisions if decision.effect == "ask"]
    approvals = [(_TOOL if each.target in packages else "edit_file", each.target.approval) for each in asks]
    reasons = [decision.why for decision in asks]

    chosen = [f"from {url}" for url in plan.project_sources] + [f"with {path}" for path in plan.project_programs]
    chosen += [f"building {name}" for name in plan.installer.list_locked_builds()]
    unapproved = [(_TOOL, text) for text in chosen if (_TOOL, text) not in permissions.approved]
    if unapproved and not load_grants(turn.root).trusted:
        approvals += unapproved
        reasons.append("this project, which is not trusted, has chosen where packages come from or what runs meanwhile")
    if may_build:
        reasons.append("building a package runs its code")
    if not reasons:
        return None
    question = "\n".join(_write_question(plan, is_confined))
    choices = (Choice.ONCE, Choice.NO) if may_build else (Choice.ONCE, Choice.ALWAYS, Choice.NO)
    about = f"install {current_call.get()} {digest(question.encode())}"
    return await ask_permission(turn, question, choices, about, approvals, reasons)


def _write_question(plan: InstallPlan, is_confined: bool) -> Iterator[str]:
    installer, request = plan.installer, plan.installer.request
    rows = {
        "packages": plan.packages.values(),
        "group": filter(None, [request.group]),
        "files": plan.files,
        "your index": plan.config.indexes,
        "named by the project": plan.project_sources,
        "runs the project's": plan.project_programs,
        "locked with no wheel": installer.list_locked_builds(),
    }
    yield f"The model wants to install packages with {installer.name}:"
    entries = ((f"{title}: ", list(values)) for title, values in rows.items())
    yield block("\n".join(label + f"\n{' ' * len(label)}".join(values) for label, values in entries if values), "")
    sentences = ["They are installed for the shadow only, and the network is open for this step alone."]
    access = "your index credentials" if is_confined else "your files, since there is no sandbox"
    if request.may_build:
        sentences.append(f"**A package with no wheel is built. That runs its code, with the network and {access}.**")
    elif installer.list_locked_builds():
        sentences.append("New packages come only as wheels.")
        sentences.append(f"One that is locked with no wheel may be built, with the network and {access}.")
    else:
        sentences.append("Only wheels are installed, so no package's code runs meanwhile.")
    if plan.project_sources:
        sentences.append("What the project names is contacted too, and may be sent your index credentials.")
    yield " ".join([*sentences, "Allow it?"])
