"""Shows a conversation's events in the editor's chat: as messages, thoughts, tool calls and the plan."""

import secrets
import time
from collections.abc import Iterable
from typing import Literal

from acp import schema

from proofmend.acp.channel import Channel
from proofmend.acp.wording import reword, reword_summary, reword_verdict
from proofmend.core import events
from proofmend.core.command_lines import join_words
from proofmend.core.markdown import block, plain, plain_with_code, span
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.text import escape_controls, truncate_middle
from proofmend.core.usage import Usage
from proofmend.core.verdict import Verdict
from proofmend.session_api.chat_commands import SHELL_MARK
from proofmend.session_api.event_order import put_replies_first
from proofmend.session_api.markdown_output import verdict_in_markdown
from proofmend.session_api.results import BriefHeading
from proofmend.session_api.set_up_notices import SetUpNotices

_PROGRESS_SECONDS = 0.5
_LONGEST_RESULT = 4000
_LONGEST_EVIDENCE = 20_000
_TOOLS: dict[schema.ToolKind, tuple[str, ...]] = {
    "read": ("read_file", "read_output", "file_symbols", "library_docs", "git", "use_skill"),
    "search": ("list_files", "search", "search_by_meaning", "find_symbol", "find_references", "go_to_definition"),
    "edit": ("edit_file", "replace_range", "write_file", "delete_file", "move_file", "remember", "add_dependency"),
    "execute": ("run_command", "run_python", "run_tests", "inspect_test", "compare_behaviour", "check_job"),
    "think": ("research", "take_note"),
    "fetch": ("web_search",),
}
_KINDS = {name: kind for kind, names in _TOOLS.items() for name in names}
_TODO_STATUSES: dict[str, Literal["pending", "in_progress", "completed"]] = {
    "todo": "pending",
    "doing": "in_progress",
    "done": "completed",
}


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=escape_controls(text))


def text_content(markdown: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text_block(markdown))


def question_in_markdown(question: events.Asked) -> str:
    """A question of one line with choices can quote a test's output. Any other is Markdown already."""
    is_markdown = "\n" in question.text or not question.choices or events.Choice.APPROVE in question.choices
    return question.text if is_markdown else plain_with_code(question.text)


class Transcript:
    """What one chat has shown so far. The protocol can only add to it, and update a tool call."""

    def __init__(self, channel: Channel) -> None:
        self.usage = Usage()
        """What the conversation has cost so far."""
        self._channel = channel
        self._calls: dict[str, str] = {}
        """The editor's id for each running call of the model's, whose own ids can repeat."""
        self._step: schema.ToolCallStart | None = None
        self._progress_shown_at = 0.0
        self._is_streaming = False
        self._has_text = False
        self._said: set[str] = set()
        """The model's replies in this turn. A result often repeats one."""
        self._set_up_notices = SetUpNotices()

    def begin_reply(self) -> None:
        """Note that the user has sent a message, so that what follows needs no break before it."""
        self._has_text = False

    def say(self, markdown: str) -> None:
        """Add a paragraph."""
        self.end_step()
        if markdown:
            self._add_text(f"\n\n{markdown}" if self._has_text else markdown)

    def tell(self, text: str) -> None:
        """Add a paragraph of one of our own messages, which can quote files and tests."""
        self.tell_as_written(reword(text))

    def tell_as_written(self, text: str) -> None:
        """Add a paragraph of plain text that holds the user's own words, such as a commit's subject."""
        self.say(block(text) if "\n" in text.strip() else plain_with_code(text))

    def say_once(self, markdown: str) -> None:
        """Add the model's words, unless they have been shown in this turn."""
        if markdown.strip() not in self._said:
            self._said.add(markdown.strip())
            self.say(markdown)

    def show_verdict(self, verdict: Verdict) -> None:
        self.say(verdict_in_markdown(reword_verdict(verdict)))

    def show_ending(self, ending: events.Finished) -> None:
        self.say_once(ending.summary)
        if ending.brief and ending.verdict and not ending.verdict.is_good:
            evidence = ending.brief.partition(f"\n\n{BriefHeading.SOURCE}")[0]
            self.say(block(truncate_middle(evidence, _LONGEST_EVIDENCE)))
        if ending.verdict:
            self.show_verdict(ending.verdict)
        if ending.halt:
            self.tell(f"The work is unfinished: {ending.halted.rstrip('.')}. /continue goes on with it.")
        self.tell(ending.advice)

    def finish_call(self, call: str, is_done: bool, title: str | None = None) -> None:
        status: schema.ToolCallStatus = "completed" if is_done else "failed"
        self._channel.send(schema.ToolCallProgress(tool_call_id=call, status=status, title=title))

    def end_step(self, is_done: bool = True) -> None:
        if step := self._step:
            self._step = None
            self.finish_call(step.tool_call_id, is_done, step.title)

    def end_turn(self, is_done: bool = True) -> None:
        """Close whatever is still shown as running."""
        self.end_step(is_done)
        while self._calls:
            self.finish_call(self._calls.popitem()[1], is_done=False)
        self._is_streaming = False

    def show(self, event: events.Event) -> None:
        """Show an event of running work. A proposal and an ending are shown from the task's result."""
        match event:
            case events.Started():
                self._said.clear()
            case events.Step():
                self._begin_step(event)
            case events.Progress() if self._step and time.monotonic() > self._progress_shown_at + _PROGRESS_SECONDS:
                self._progress_shown_at = time.monotonic()
                title = f"{self._step.title}: {event.done:,} of {event.total:,}"
                self._channel.send(schema.ToolCallProgress(tool_call_id=self._step.tool_call_id, title=title))
            case events.Notice() if self._set_up_notices.admit(event):
                self.tell(event.text)
            case events.Streamed():
                self._stream(event)
            case events.Retrying():
                self.tell(f"{event.reason}{' Ignore the unfinished reply above.' if self._is_streaming else ''}")
                self._is_streaming = False
            case events.UsageRecorded():
                self.usage += event.usage
            case events.Replied():
                self._end_reply(event)
            case events.ToolCalled() if event.is_listed:
                self._begin_call(event)
            case events.ToolReturned() if event.id in self._calls:
                self._end_call(event)
            case events.TodosUpdated():
                self._channel.send(schema.AgentPlanUpdate(entries=list(map(_to_plan_entry, event.todos))))
            case events.CommandRan():
                self.say(block(event.output) if event.output else "")
                self.tell_as_written(event.headline)
            case events.ProposalResolved(status=ProposalStatus.WITHDRAWN):
                self.tell(f"The proposal is withdrawn: {event.reason}.")
            case events.UpdateCommandOffered():
                self.say(f"To update your environment, run this in {span(event.folder)}:")
                self.say(block(join_words(event.command), "sh"))

    def replay(self, logged: Iterable[events.Event]) -> None:
        """Show a stored conversation."""
        self.usage = Usage()
        typed = ""
        for event in put_replies_first(logged):
            match event:
                case events.Started():
                    self._said.clear()
                    self._show_users(typed := event.as_typed or event.title)
                case events.CommandRan() if SHELL_MARK + event.command != typed:  # only a first one is a request
                    self._show_users(typed := SHELL_MARK + event.command)
                    self.show(event)
                case events.MessageDequeued() if event.was_sent:
                    self._show_users(event.text)
                case events.Asked():
                    self.say_once(question_in_markdown(event))
                case events.QuestionAnswered() if event.answer or event.words:
                    self._show_users(event.answer or event.words)
                case events.Replied():
                    if event.thinking:
                        self._stream(events.Streamed(event.thinking, is_thinking=True))
                    self._end_reply(event)
                case events.Proposed():
                    self.say_once(reword_summary(event.summary))
                    self.say(block(truncate_middle(event.diff, _LONGEST_EVIDENCE), "diff"))
                    self.show_verdict(event.verdict)
                case events.ProposalVerdictUpdated() | events.PartialAcceptVerified():
                    self.show_verdict(event.verdict)
                case events.ProposalResolved():
                    self.tell(f"The proposal was {event.status}.")
                case events.Committed():
                    self.tell_as_written(event.text)
                case events.Finished():
                    self.show_ending(event)
                case events.Stopped():
                    self.end_turn(is_done=False)
                    self.tell(event.message)
                case events.Notice(is_progress=True):
                    pass
                case _:
                    self.show(event)
        self.end_turn()

    def _show_users(self, text: str) -> None:
        self._channel.send(schema.UserMessageChunk(content=text_block(text)))
        self.begin_reply()

    def _add_text(self, text: str) -> None:
        self._has_text = True
        self._channel.send(schema.AgentMessageChunk(content=text_block(text)))

    def _stream(self, piece: events.Streamed) -> None:
        if piece.is_thinking:
            self.end_step()
            self._channel.send(schema.AgentThoughtChunk(content=text_block(piece.text)))
        elif self._is_streaming:
            self._add_text(piece.text)
        elif piece.text:
            self._is_streaming = True
            self.say(piece.text)

    def _end_reply(self, reply: events.Replied) -> None:
        if not self._is_streaming:
            self.say(reply.text)
        self._said.add(reply.text.strip())
        self._is_streaming = False
        if reply.tokens and reply.window:
            cost = None if self.usage.estimated else schema.Cost(amount=self.usage.dollars, currency="USD")
            self._channel.send(schema.UsageUpdate(used=reply.tokens, size=reply.window, cost=cost))

    def _begin_step(self, step: events.Step) -> None:
        self.end_step()
        if not (step.is_model_call or self._calls):  # a running call stands for its own steps
            self._step = self._start_call(plain_with_code(step.text), "other")

    def _begin_call(self, call: events.ToolCalled) -> None:
        self.end_step()
        if call.id in self._calls:  # it was begun in a reply that broke off
            self.finish_call(self._calls[call.id], is_done=False)
        name, _, subject = call.title.partition(" ")
        title = f"{escape_controls(name)} {span(subject)}" if subject else escape_controls(name)
        self._calls[call.id] = self._start_call(title, _KINDS.get(call.name, "other")).tool_call_id

    def _start_call(self, title: str, kind: schema.ToolKind) -> schema.ToolCallStart:
        start = schema.ToolCallStart(tool_call_id=secrets.token_hex(6), title=title, kind=kind, status="in_progress")
        self._channel.send(start)
        return start

    def _end_call(self, result: events.ToolReturned) -> None:
        # An edit to the draft is shown as text. A diff of the protocol's would pass for a change in the user's files.
        shown = truncate_middle(result.diff or result.output or result.text, _LONGEST_RESULT)
        markdown = f"{plain(result.headline)}\n\n{block(shown, 'diff' if result.diff else 'text')}".lstrip()
        call = self._calls.pop(result.id)
        status: schema.ToolCallStatus = "failed" if result.failed else "completed"
        self._channel.send(schema.ToolCallProgress(tool_call_id=call, status=status, content=[text_content(markdown)]))


def _to_plan_entry(todo: events.Todo) -> schema.PlanEntry:
    return schema.PlanEntry(content=escape_controls(todo.text), priority="medium", status=_TODO_STATUSES[todo.status])
