"""The main task. It starts pytest as early as it can, and `fix_steps` does the rest."""

from collections.abc import Sequence
from functools import partial

from proofmend.agent.model_client import ModelClient
from proofmend.core.events import Notice
from proofmend.model.factory import open_models
from proofmend.session_api.requests import Fix
from proofmend.session_api.results import TaskResult
from proofmend.tasks.consent import retry_if_user_allows
from proofmend.tasks.results import emit_finished
from proofmend.tasks.turn import Turn


async def fix(turn: Turn, request: Fix) -> TaskResult:
    turn.begin("update-test" if request.update_test else "fix", request.tests, bisect=request.bisect)
    return await resume_fix(turn)


async def resume_fix(turn: Turn) -> TaskResult:
    """Work on the conversation's latest request, which is a fix, from wherever it stands."""
    request = turn.state.latest
    assert request
    async with open_models(turn.settings, turn.client) as models:
        model = ModelClient(models, turn.settings.idle_timeout, turn.emit) if models else None
        if turn.settings.review and not model:
            turn.emit(Notice("There will be no review, since that needs a model."))
        work = partial(_fix, turn, request.tests, model, request.task == "update-test")
        return emit_finished(turn, await retry_if_user_allows(turn, work))


async def _fix(turn: Turn, selectors: Sequence[str], model: ModelClient | None, update_test: bool) -> TaskResult:
    async with turn.runner(selectors) as runner:
        if not selectors:  # the whole suite runs first, in a fresh process
            await runner.prestart(warm=False)
        await runner.prestart(warm=True)
        from proofmend.tasks.fix_steps import find_fix  # this takes about as long to load as pytest does

        return await find_fix(turn, runner, selectors, model, update_test)
