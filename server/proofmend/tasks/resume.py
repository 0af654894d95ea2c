"""Taking a conversation up where it stands."""

from proofmend.core.events import Finished, Resumed
from proofmend.session_api.requests import Chat, Fix, Resume
from proofmend.session_api.results import TaskResult
from proofmend.tasks.chat import chat, resume_chat
from proofmend.tasks.fix import fix, resume_fix
from proofmend.tasks.proposals.propose import waiting_proposal
from proofmend.tasks.turn import Turn

_MAKE_IT_AGAIN = "Make the change again, on my files as they are now."


async def resume(turn: Turn, request: Resume) -> TaskResult:
    state = turn.state
    if request.answer and state.question and state.question.id == request.answer.id:
        turn.emit(state.question.fit_answer(request.answer))
    if state.is_unfinished and state.latest and state.latest.task != "verify":
        turn.emit(Resumed())
        return await (resume_chat if state.latest.task == "run" else resume_fix)(turn)
    if state.queued:
        return await chat(turn, Chat("", state.latest.mode if state.latest else "edit"))
    if state.was_merge_refused and (latest := state.latest) and latest.task != "verify":
        if latest.task == "run":
            return await chat(turn, Chat(_MAKE_IT_AGAIN, own_words=""))
        return await fix(turn, Fix(latest.tests, update_test=latest.task == "update-test"))
    if proposal := waiting_proposal(turn):
        return TaskResult(proposal.verdict, proposal)
    summary = state.end_event.summary if isinstance(state.end_event, Finished) else ""
    return TaskResult(summary=summary, advice="Nothing is left to do in this conversation.")
