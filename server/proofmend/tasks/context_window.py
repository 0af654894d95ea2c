"""Showing how full the model's context window is, and making room in it on request."""

from collections import Counter

from proofmend.agent.compaction import FULL
from proofmend.agent.model_client import ModelClient
from proofmend.agent.transcript import tokens_in
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.messages import Message, ToolResult
from proofmend.model.factory import model_name, open_models
from proofmend.session_api.requests import Compact
from proofmend.tasks.agent_run.run import AgentRun
from proofmend.tasks.chat import earlier_targets
from proofmend.tasks.request_checks import check_has_model, check_length
from proofmend.tasks.turn import Turn


def describe_context(turn: Turn) -> str:
    """Return, as Markdown, the size of the next request and what it is made of."""
    transcript, window = turn.state.transcript, turn.state.window
    if not transcript:
        return "The context is empty: nothing has been sent to a model in this conversation."
    sizes = Counter[str]()
    for message in transcript.messages:
        for part in message.parts:
            kind = (
                "the model's replies and calls" if message.role == "assistant" else "requests, and what came with them"
            )
            sizes["results of tools" if isinstance(part, ToolResult) else kind] += tokens_in(Message("user", (part,)))
    # The provider's own count is known only for the whole, so the estimates of the parts are fitted to it.
    total = transcript.tokens(overhead=0)
    scale = min(1, total / sizes.total())
    rows = [f"- {kind}: about {round(size * scale):,}" for kind, size in sizes.most_common()]
    if total > sizes.total():
        rows.append(f"- instructions and the list of tools: about {total - sizes.total():,}")
    share = f" of {window:,} tokens ({total / window:.0%})" if window else " tokens"
    advice = f"It is summarised when it is {FULL:.0%} full. /compact does that now."
    return "\n".join([f"The context holds about {total:,}{share}.", "", *rows, "", advice])


async def compact_now(turn: Turn, request: Compact) -> str:
    """Replace all of the model's messages with a summary. The draft and a waiting proposal stay as they are."""
    state = turn.state
    check_has_model(model_name(turn.settings))
    check_length(request.focus)
    if len(state.transcript.messages) < 2:
        raise SetupError("nothing-to-compact", "There is nothing to summarise yet.")
    before, targets = _size_of_messages(turn), earlier_targets(state)
    async with open_models(turn.settings, turn.client) as models, turn.runner(targets, only_reads=True) as runner:
        assert models
        draft = await run_in_thread(turn.conversation.load_draft, state.agent.draft)
        client = ModelClient(models, turn.settings.idle_timeout, turn.emit)
        await AgentRun(turn, client, runner, "ask", targets, draft).compact(turn.redact(request.focus))
    return f"The conversation is summarised, from about {before:,} tokens to {_size_of_messages(turn):,}."


def _size_of_messages(turn: Turn) -> int:
    return sum(map(tokens_in, turn.state.transcript.messages))
