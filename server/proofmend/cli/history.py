"""The `history` command: a project's conversations, or all that happened in one."""

import sys
from argparse import Namespace
from dataclasses import asdict

from proofmend.cli.inputs import root_of
from proofmend.cli.outcome import show_diff, show_verdict
from proofmend.cli.screen import Screen, print_json
from proofmend.core import events
from proofmend.core.errors import SetupError
from proofmend.core.log import Log
from proofmend.core.text import truncate_middle
from proofmend.core.usage import Usage
from proofmend.session import queries

_STATE_STYLES = {"proposed": "cyan", "asking": "yellow", "unfinished": "yellow", "accepted": "green", "running": "bold"}


def run_history(arguments: Namespace) -> int:
    screen = Screen(sys.stdout)
    if arguments.id:
        return _one(screen, arguments)
    if arguments.delete:
        raise SetupError("bad-arguments", "--delete needs a conversation's id.")
    root = root_of(arguments.repo)
    entries = queries.list_conversations(root, arguments.limit)
    if arguments.json:
        print_json({"conversations": list(map(asdict, entries))})
        return 0
    if not entries:
        screen.line(f"There are no conversations about {root}.")
    for entry in entries:
        state = (f"{entry.state:10} ", _STATE_STYLES.get(entry.state, ""))
        room = max(20, screen.console.width - 54)
        title = entry.title if len(entry.title) <= room else f"{entry.title[: room - 3]}..."
        screen.line((f"{entry.id}  ", "dim"), state, f"{entry.verdict or '':13}${entry.estimated_cost:<6.2f}{title}")
    return 0


def _one(screen: Screen, arguments: Namespace) -> int:
    entry = queries.summarize_conversation(arguments.id)
    log = Log(entry.id)
    if arguments.delete:
        queries.delete_conversation(entry.id)
    if arguments.json:
        print_json({"deleted": entry.id} if arguments.delete else {**asdict(entry), "log": str(log.path)})
    elif arguments.delete:
        screen.line(f"Deleted {entry.id}.")
    else:
        usage = Usage()
        for event in log.unread():
            _show(screen, event)
            if isinstance(event, events.UsageRecorded):
                usage += event.usage
        screen.line((f"\n{usage}. The whole log is {log.path}", "dim"))
    return 0


def _show(screen: Screen, event: events.Event) -> None:
    match event:
        case events.Started():
            screen.prose((f"\n{event.mode}> ", "bold cyan"), (event.title, "bold"))
        case events.Replied() if event.message.text:
            screen.markdown(event.message.text)
        case events.ToolCalled():
            screen.line(("  > ", "cyan"), (event.title, "dim"))
        case events.ToolReturned() if event.failed:
            screen.line((f"    {truncate_middle(event.text.partition(chr(10))[0], 300)}", "yellow"))
        case events.Asked():
            screen.markdown(event.text)
        case events.QuestionAnswered():
            screen.line(("answer: ", "bold"), event.answer or event.words or "none")
        case events.ProposalResolved():
            screen.line(("answer: ", "bold"), event.status)
        case events.Proposed():
            show_diff(screen, event.diff)
            show_verdict(screen, event.verdict)
        case events.ProposalVerdictUpdated() | events.PartialAcceptVerified():
            show_verdict(screen, event.verdict)
        case events.Finished() if event.halted:
            screen.prose((f"Unfinished: {event.halted}.", "yellow"))
        case events.Stopped():
            screen.prose((event.message, "red"))
