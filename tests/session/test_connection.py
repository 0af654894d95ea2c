"""Calls between a front end and its worker. Both ends are in this process, and exchange only bytes."""

import asyncio
import errno
import inspect

import pytest

from proofmend.core.errors import BusyError, NoStorageError, ProofmendError, SetupError
from proofmend.runners.crashes import NoSuiteError
from proofmend.sandbox.process import ProcessResult
from proofmend.session.connection import Connection
from proofmend.session.remote import RemoteSession
from proofmend.session.session import Session
from proofmend.tasks.turn import Offer


class Service:
    def __init__(self):
        self.done = []

    def note(self, word):
        self.done.append(word)

    def give(self):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    async def count(self, size, on_number):
        for number in range(size):
            on_number(number)
        return "all"

    async def wait(self):
        self.note("began")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            self.note("stopped")


@pytest.fixture
async def ends():
    there, back, service = asyncio.StreamReader(), asyncio.StreamReader(), Service()
    ours, theirs = Connection(there.feed_data, None), Connection(back.feed_data, service)
    listening = asyncio.gather(ours.listen(back), theirs.listen(there))
    yield ours, service
    there.feed_eof()
    back.feed_eof()
    await listening


async def test_a_callback_gets_everything_in_order_before_the_result(ends):
    (connection, _), first, second = ends, [], []
    results = await asyncio.gather(
        connection.call("count", 50, first.append), connection.call("count", 3, second.append)
    )
    assert (results, first, second) == (["all", "all"], list(range(50)), [0, 1, 2])


async def test_a_cancelled_call_has_stopped_when_it_raises_and_nothing_overtakes_it(ends):
    connection, service = ends
    waiting = asyncio.create_task(connection.call("wait"))
    await asyncio.sleep(0)
    connection.notify("note", "next")
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    assert service.done == ["began", "next", "stopped"]


async def test_a_caller_passes_its_result_on_before_a_later_message_is_handled():
    """pygls answers the editor from a callback of the handler's task, and no later event may come before that."""
    there, back, ours, theirs = asyncio.StreamReader(), asyncio.StreamReader(), Service(), Service()
    near, far = Connection(there.feed_data, ours), Connection(back.feed_data, theirs)
    calling = asyncio.create_task(near.call("note", "asked"))
    calling.add_done_callback(lambda _: ours.note("passed on"))
    await asyncio.sleep(0)
    there.feed_eof()
    await far.listen(there)
    far.notify("note", "later")
    back.feed_eof()
    await near.listen(back)
    assert (theirs.done, ours.done) == (["asked"], ["passed on", "later"])


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (BusyError("one"), BusyError, "The conversation one is still working on a request. Wait"),
        (NoSuiteError("make", ProcessResult(0, "")), SetupError, "make ran no unittest suite"),
        (OSError(errno.ENOSPC, "No space"), NoStorageError, "No space"),
        (KeyError("oops"), ProofmendError, "Proofmend itself failed (KeyError: 'oops')"),
        (Offer(None, None, {}), ProofmendError, "Offer cannot be sent"),
    ],
)
async def test_an_error_arrives_as_a_type_that_needs_no_import_of_the_work(ends, answer, kind, words):
    connection, service = ends
    service.answer = answer
    with pytest.raises(ProofmendError) as caught:
        await connection.call("give")
    assert (type(caught.value), words in str(caught.value)) == (kind, True)
    assert caught.value.code == getattr(answer, "code", caught.value.code)


def test_a_remote_session_takes_the_same_calls_as_a_session():
    for name, method in inspect.getmembers(Session, inspect.isfunction):
        if not name.startswith("_") and name not in ("begin_turn", "conclude_edit"):
            assert inspect.signature(getattr(RemoteSession, name)).parameters.keys() == (
                inspect.signature(method).parameters.keys()
            )
