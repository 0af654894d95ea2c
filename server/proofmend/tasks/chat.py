"""Any task that the user puts in words, and any later turn of a conversation."""

import re
from dataclasses import replace
from functools import partial

from proofmend.agent.model_client import ModelClient
from proofmend.analysis.repo_map import repo_map
from proofmend.conversation.state import PLAN, ConversationState
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Choice, Notice, Started, Step
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.settings import Settings
from proofmend.core.text import format_list
from proofmend.core.verdict import ReasonCode
from proofmend.model.factory import model_name, open_models
from proofmend.session_api.chat_commands import SLASH_COMMAND
from proofmend.session_api.requests import Chat
from proofmend.session_api.results import TaskResult
from proofmend.tasks.agent_run.prompts import describe_commands
from proofmend.tasks.agent_run.rebase import rebase_draft
from proofmend.tasks.agent_run.run import AgentRun
from proofmend.tasks.agent_run.verify_loop import VerifyLoop
from proofmend.tasks.consent import agree_to_no_sandbox
from proofmend.tasks.mentions import UserMessage, resolve_mentions
from proofmend.tasks.pasted_failures import PastedFailures, look_into_pasted_log
from proofmend.tasks.proposals.lifecycle import replace_proposal
from proofmend.tasks.proposals.propose import ProposalPublisher, waiting_offer
from proofmend.tasks.request_checks import check_has_model, check_length
from proofmend.tasks.results import emit_finished
from proofmend.tasks.slash_commands import expand_slash_command
from proofmend.tasks.steering import unqueue
from proofmend.tasks.turn import Turn
from proofmend.verification.inferred_targets import InferredTargets

_MAP_CHARACTERS = 4000
_REFACTORING = re.compile(r"(?i)\W*((please|can you|could you|let's) )*refactor\b")
_MORE_THAN_REFACTORING = re.compile(r"(?i)\b(and|also|then|to) (fix|add|support|handle|accept|allow|raise|return)\b")


async def chat(turn: Turn, request: Chat) -> TaskResult:
    """Begin a request in words. Messages that are still queued from an earlier turn are the start of it."""
    text = request.text.strip()
    is_plain = request.own_words is None and not SLASH_COMMAND.fullmatch(text)
    if is_plain:
        text = "\n\n".join(filter(None, [*turn.state.queued.values(), text]))
    if not text:
        raise SetupError("bad-arguments", "The task is empty.", "Say what is to be done.")
    check_length(request.text)
    check_has_model(model_name(turn.settings))
    begin = partial(turn.begin, "run", mode=request.mode, focus=request.focus)
    if is_plain:
        begin(text=text, own_words=text)
        unqueue(turn)
    elif SLASH_COMMAND.fullmatch(text):
        begin(text=expand_slash_command(text, await turn.load_prompt_files(), request.mode), slash_command=text)
    else:
        begin(text=text, own_words=request.own_words)
    return await resume_chat(turn)


async def resume_chat(turn: Turn) -> TaskResult:
    """Work on the conversation's latest message from wherever it stands, and go on from a plan that is approved."""
    check_has_model(model_name(turn.settings))
    async with open_models(turn.settings, turn.client) as models:
        assert models
        model = ModelClient(models, turn.settings.idle_timeout, turn.emit)
        while True:
            request = turn.state.latest
            assert request
            _notice_refactoring(turn, request)
            result = await _work_on_request(turn, model, request)
            if request.mode != "plan" or result.halt:
                return emit_finished(turn, result)
            answered = await turn.ask(result.summary, (Choice.APPROVE, Choice.NO), "what to change", PLAN)
            if answered.answer == Choice.APPROVE:
                turn.begin("run", text="The plan is approved. Carry it out.")
            elif answered.words:
                turn.begin("run", text=answered.words, own_words=answered.words, mode="plan")
            else:
                advice = f'To carry it out: proofmend resume {turn.conversation.id} --mode edit "Go ahead."'
                return emit_finished(turn, replace(result, advice="" if answered.answer else advice))


def _notice_refactoring(turn: Turn, request: Started) -> None:
    """Turn on `same_behaviour` for a request that is only for a refactoring, unless the user has chosen."""
    is_refactoring = _REFACTORING.match(request.own_words) and not _MORE_THAN_REFACTORING.search(request.own_words)
    if is_refactoring and request.mode != "ask" and "same_behaviour" not in turn.settings.chosen:
        turn.override(Settings(same_behaviour=True))
        turn.emit(Notice("This is taken as a refactoring, so any difference in behaviour fails it."))


async def _work_on_request(turn: Turn, model: ModelClient, request: Started) -> TaskResult:
    state, wanted = turn.state, earlier_targets(turn.state)
    async with turn.runner(wanted) as runner:
        if wanted and state.last_proposal:
            runner.adopt(state.last_proposal.conditions)
        carried, rebase_note = await rebase_draft(turn, runner.environment.shadow)
        if request.mode == "edit" or carried:
            await agree_to_no_sandbox(turn, runner.environment.sandbox)
        pasted = PastedFailures()
        if request.mode == "edit" or not state.request_sent:  # a resumed turn needs the targets again
            pasted = await look_into_pasted_log(turn, runner, UserMessage.of(request), has_draft=bool(carried))
            await runner.environment.shadow.set(carried)
        reproduced = pasted.evidence.representatives if pasted.evidence else []
        await model.model.ready()
        run = AgentRun(turn, model, runner, request.mode, list(dict.fromkeys([*wanted, *reproduced])), carried)
        if not state.request_sent:
            await _send_request(turn, run, request, rebase_note, pasted)
            rebase_note = ""
        if request.mode != "edit":
            halt = await run.run(None, rebase_note)
            return TaskResult(summary=run.last_words, halt=halt)
        inferred = InferredTargets(runner, partial(_words_since_proposal, state), turn.emit, pasted.evidence)
        publisher = ProposalPublisher(turn, runner)
        loop = VerifyLoop(run.tools, partial(inferred.for_draft, wanted=wanted), publisher, run.reviewer, is_fix=False)
        if (waiting := waiting_offer(turn)) and waiting.proposal.draft == carried:
            is_complete = ReasonCode.CUT_SHORT not in waiting.proposal.verdict.reason_codes
            if is_complete and await turn.files_match(waiting.input_digests):
                loop.skip_verdict_on(carried, waiting.environment)
        halt = await run.run(loop, rebase_note)
        if loop.best.verdict:
            old_failures = loop.best.verdict.tests.failed_before
            remarks = (f"still failing, as before: {format_list(old_failures)}",) if old_failures else ()
            proposal = await publisher.finalize(replace(loop.best, halt=halt, remarks=remarks))
            return TaskResult(proposal.verdict, proposal, halt=halt)
        if waiting and run.tools.working_copy.draft:  # the model has left the proposal as it was
            return TaskResult(waiting.proposal.verdict, waiting.proposal, summary=run.last_words, halt=halt)
        if waiting:
            replace_proposal(turn, waiting.proposal.id)
        return TaskResult(summary=run.last_words, halt=halt)


async def _send_request(turn: Turn, run: AgentRun, request: Started, rebase_note: str, pasted: PastedFailures) -> None:
    shadow, state = run.tools.shadow, turn.state
    mentions = await resolve_mentions(turn, shadow, UserMessage.of(request), run.char_budget)
    overview = earlier = ""
    if len(state.requests) == 1:
        size = min(_MAP_CHARACTERS, run.char_budget)
        turn.emit(Step("Mapping the project"))
        focus = [
            *mentions.files,
            *sorted(pasted.files),
            *run.tools.working_copy.draft,
            *([request.focus.path] if request.focus else []),
        ]
        outline = await run_in_thread(repo_map, shadow.paths, shadow.read, request.text, focus, size)
        overview = f"# The project\n{outline}"
    if not state.transcript and (targets := earlier_targets(state)):
        earlier = f"The user has asked for these tests to be made to pass: {format_list(targets, 20)}."
    message = f"# The user says\n{request.text}"
    shown = list(dict.fromkeys([*mentions.files, *sorted(pasted.files)]))
    commands = describe_commands(state.commands_run, run.char_budget)
    sections = overview, earlier, rebase_note, commands, mentions.text, pasted.text, message
    run.send_request(*sections, shown=shown, mentions=mentions)


def _words_since_proposal(state: ConversationState) -> str:
    return "\n".join(state.requests_since_proposal)


def earlier_targets(state: ConversationState) -> tuple[str, ...]:
    """Return the tests that an earlier turn set out to fix, until the user has answered its proposal."""
    if state.last_proposal:
        is_open = state.proposal_status in (ProposalStatus.WAITING, ProposalStatus.REPLACED, ProposalStatus.WITHDRAWN)
        return state.last_proposal.targets if is_open else ()
    return state.first.tests if state.first else ()
