"""The commands that look at past conversations: `history` and `report`."""

import sys
import webbrowser
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from proofmend.cli import steps
from proofmend.cli.inputs import root_of
from proofmend.cli.results import show_diff, show_verdict
from proofmend.cli.screen import Screen, print_json
from proofmend.cli.streams import write
from proofmend.core import events
from proofmend.core.errors import SetupError
from proofmend.core.log import Log
from proofmend.core.usage import Usage
from proofmend.session import queries

_STATE_STYLES = {"proposed": "cyan", "asking": "yellow", "unfinished": "yellow", "accepted": "green", "running": "bold"}


def run_history(arguments: Namespace) -> int:
    screen = Screen(sys.stdout)
    if arguments.id:
        return _show_or_delete(screen, arguments)
    if arguments.delete:
        raise SetupError("bad-arguments", "--delete needs a conversation's id.", "`proofmend history` lists them.")
    root = root_of(arguments.repo)
    entries = queries.list_conversations(root, arguments.limit)
    if arguments.json:
        print_json({"conversations": list(map(asdict, entries))})
        return 0
    if not entries:
        screen.line(f"There are no conversations about {root}.")
    for entry in entries:
        state = (f"{entry.state:10} ", _STATE_STYLES.get(entry.state, ""))
        room = max(20, screen.console.width - 55)
        title = entry.title if len(entry.title) <= room else f"{entry.title[: room - 3]}..."
        cost = f"${entry.estimated_cost:.2f}"
        if entry.editor_calls:  # they have no price
            cost = f"{cost}+" if entry.estimated_cost else "VS Code"
        screen.line((f"{entry.id}  ", "dim"), state, f"{entry.verdict or '':13}{cost:8}{title}")
    return 0


def _show_or_delete(screen: Screen, arguments: Namespace) -> int:
    entry = queries.summarize_conversation(arguments.id)
    log = Log(entry.id)
    if arguments.delete:
        queries.delete_conversation(entry.id)
    if arguments.json:
        print_json({"deleted": entry.id} if arguments.delete else {**asdict(entry), "log": str(log.path)})
    elif arguments.delete:
        screen.line(f"Deleted {entry.id}.")
    else:
        _show_events(screen, logged := list(log.unread()))
        usage = sum((event.usage for event in logged if isinstance(event, events.UsageRecorded)), Usage())
        screen.hint(f"\n{usage}. The whole log is {log.path}")
    return 0


def _show_events(screen: Screen, logged: Iterable[events.Event]) -> None:
    titles: dict[str, str] = {}
    for event in logged:
        if isinstance(event, events.ToolCalled):
            titles[event.id] = event.title
        elif isinstance(event, events.ToolReturned) and event.id in titles:
            steps.show_call(screen, titles.pop(event.id), event)
        else:
            while titles and isinstance(event, events.Stopped | events.Started):
                steps.show_call(screen, titles.pop(next(iter(titles))), None)
            _show_event(screen, event)
    for title in titles.values():
        steps.show_call(screen, title, None)


def _show_event(screen: Screen, event: events.Event) -> None:
    match event:
        case events.Started():
            screen.prose((f"\n{event.mode}> ", "bold cyan"), (event.title, "bold"))
        case events.Replied() if event.text:
            screen.markdown(event.text)
        case events.Asked():
            screen.verbatim(event.text)
        case events.MessageDequeued(was_sent=True):
            steps.show_user_message(screen, event.text)
        case events.CommandRan():
            screen.line((f"!{event.command}", "bold"))
            steps.show_command_result(screen, event)
        case events.Rewound():
            screen.line((f"\nRewound to before message {event.message}.", "yellow"))
        case events.QuestionAnswered():
            screen.line(("answer: ", "bold"), event.answer or event.words or "none")
        case events.ProposalResolved():
            screen.line(("answer: ", "bold"), event.status)
        case events.Proposed():
            show_diff(screen, event.diff, event.verdict.unrun_lines)
            show_verdict(screen, event.verdict)
        case events.ProposalVerdictUpdated() | events.PartialAcceptVerified():
            show_verdict(screen, event.verdict)
        case events.Committed():
            screen.prose((event.text, "green"))
        case events.Finished() if event.halted:
            screen.prose((f"Unfinished: {event.halted}.", "yellow"))
        case events.Stopped():
            screen.prose((event.message, "red"))


def run_report(arguments: Namespace) -> int:
    wanted = arguments.id or root_of(arguments.repo)
    if arguments.output == "-":
        if arguments.json or arguments.open:
            raise SetupError("bad-arguments", "--json and --open need a file.", "Name one with --output.")
        write(sys.stdout.buffer, queries.render_report(wanted).encode())
        return 0
    conversation, file = queries.write_report(wanted, Path(arguments.output).absolute() if arguments.output else None)
    if arguments.open and not webbrowser.open(file.as_uri()):
        raise SetupError("no-browser", "No browser was found.", f"Open {file} in one.")
    if arguments.json:
        print_json({"id": conversation, "report": str(file)})
    else:
        Screen(sys.stdout).line(str(file))
    return 0
