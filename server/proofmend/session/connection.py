"""Calls methods in another of Proofmend's processes, over a pair of byte streams. Both ends work alike.

Messages are pickled. That is safe because both ends are our own, and no process that they start inherits the streams.
"""

import asyncio
import inspect
import io
import itertools
import logging
import pickle
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from proofmend.core.errors import ProofmendError
from proofmend.core.internal_errors import INTERNAL, as_proofmend_error

SHARED_PACKAGES = ("session", "session_api", "git", "workspace", "core", "probe")
"""The packages whose types can be sent. Any other type would make the front end import the tasks."""
_LENGTH = struct.Struct("!Q")
_logger = logging.getLogger(__name__)

Write = Callable[[bytes], None]


@dataclass(frozen=True)
class Callback:
    """Stands for a function among a call's arguments. It can be called until that call ends, and returns nothing."""

    number: int


@dataclass(frozen=True)
class _Call:
    """With no `number`, no reply is wanted."""

    number: int | None
    method: str
    args: tuple[Any, ...]


@dataclass(frozen=True)
class _Reply:
    number: int
    value: Any = None
    error: BaseException | None = None


@dataclass(frozen=True)
class _Cancel:
    number: int


@dataclass(frozen=True)
class _CallbackCall:
    """A call of the function that a `Callback` stands for."""

    number: int
    args: tuple[Any, ...]


class Connection:
    """One end of a connection. It calls the other end's methods, and lets that call those of `service`.

    No message overtakes an earlier one. Before the next is handled, a call has begun; and a caller that has got its
    reply has run on to its next `await`, or else has ended and had its task's callbacks run. A cancelled call ends
    only when the other end has stopped it.
    """

    def __init__(self, write: Write, service: object) -> None:
        self._write = write
        self._service = service
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[_Reply]] = {}
        self._callbacks: dict[int, Callable[..., object]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._untaken: dict[int, asyncio.Event] = {}
        """The replies that have come for callers that have not woken yet. Each event is set when its caller has."""
        self._ended_by: BaseException | None = None

    @property
    def is_serving(self) -> bool:
        return bool(self._serving)

    def notify(self, method: str, *args: object) -> None:
        """Call a method that is not a coroutine, and do not wait for it."""
        self._send(_Call(None, method, args))

    async def call(self, method: str, *args: object) -> Any:
        """Return the method's result, or raise its error as a `ProofmendError`."""
        if self._ended_by:
            raise self._ended_by
        number = next(self._numbers)
        callbacks = {index: Callback(next(self._numbers)) for index, arg in enumerate(args) if callable(arg)}
        self._send(_Call(number, method, tuple(callbacks.get(index, arg) for index, arg in enumerate(args))))
        self._callbacks |= {callback.number: args[index] for index, callback in callbacks.items()}  # type: ignore[misc]
        try:
            reply = await self._expect_reply(number)
        except asyncio.CancelledError:
            if number in self._replies:
                self._send(_Cancel(number))
                await self._expect_reply(number)
            raise
        finally:
            self._replies.pop(number, None)
            if taken := self._untaken.pop(number, None):
                taken.set()
            for callback in callbacks.values():
                del self._callbacks[callback.number]
        if reply.error:
            raise reply.error
        return reply.value

    def _expect_reply(self, number: int) -> asyncio.Future[_Reply]:
        self._replies[number] = reply = asyncio.get_running_loop().create_future()
        return reply

    async def listen(self, reader: asyncio.StreamReader) -> None:
        """Handle the other end's messages, until its stream ends."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
                self._handle(message := pickle.loads(await reader.readexactly(length)))
                if isinstance(message, _Reply) and (taken := self._untaken.get(message.number)):
                    await taken.wait()
                await asyncio.sleep(0)  # the loop keeps its order, so whatever has just been scheduled runs first

    async def end(self, error: BaseException) -> None:
        """Stop the other end's calls and wait for them. Our own calls raise `error`, from now on."""
        self._ended_by = error
        for task in (serving := list(self._serving.values())):
            task.cancel()
        for number in list(self._replies):
            self._handle(_Reply(number, error=error))
        await asyncio.gather(*serving, return_exceptions=True)

    def _handle(self, message: _Call | _Reply | _Cancel | _CallbackCall) -> None:
        match message:
            case _Call(number=int(number)):
                self._serving[number] = asyncio.create_task(self._serve(number, message))
            case _Call():
                _call_and_log(getattr(self._service, message.method), message.args)
            case _Reply() if (reply := self._replies.pop(message.number, None)) and not reply.done():
                self._untaken[message.number] = asyncio.Event()
                reply.set_result(message)
            case _Cancel() if task := self._serving.get(message.number):
                task.cancel()
            case _CallbackCall() if function := self._callbacks.get(message.number):
                _call_and_log(function, message.args)

    async def _serve(self, number: int, call: _Call) -> None:
        args = [partial(self._call_back, arg.number) if isinstance(arg, Callback) else arg for arg in call.args]
        try:
            self._send(_Reply(number, await result_of(getattr(self._service, call.method), *args)))
        except asyncio.CancelledError:
            self._send(_Reply(number, error=asyncio.CancelledError()))
        except Exception as caught:
            if (error := as_proofmend_error(caught)) is not caught and error.code == INTERNAL:
                _logger.exception("A call from Proofmend's other process failed.")
            self._send(_Reply(number, error=error))
        finally:
            del self._serving[number]

    def _call_back(self, number: int, *args: object) -> None:
        self._send(_CallbackCall(number, args))

    def _send(self, message: object) -> None:
        if not self._ended_by:
            _Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(message)
            self._write(_LENGTH.pack(stream.tell()) + stream.getvalue())


async def result_of(function: Callable[..., Any], *args: object) -> Any:
    """Call a function that may or may not be a coroutine function, and return its result."""
    return await result if inspect.isawaitable(result := function(*args)) else result


def _call_and_log(function: Callable[..., object], args: tuple[Any, ...]) -> None:
    try:
        function(*args)
    except Exception:  # nobody waits for it, and the connection must go on
        _logger.exception("A message from Proofmend's other process could not be handled.")


class _Pickler(pickle.Pickler):
    """Refuses a type that is not shared. An error of such a type is sent as the nearest base class that is."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, ProofmendError):
            kind = next(filter(_is_shared, type(value).__mro__))
            fields = {"code": value.code, "message": value.message, "next_step": value.next_step}
            return _rebuild_error, (kind, value.args, vars(value) if kind is type(value) else fields)
        if isinstance(value, type) and not _is_shared(value):
            raise TypeError(f"{value.__module__}.{value.__name__} cannot be sent; it belongs in session_api")
        return NotImplemented


def _is_shared(kind: type) -> bool:
    top, _, rest = kind.__module__.partition(".")
    return top != "proofmend" or rest.partition(".")[0] in SHARED_PACKAGES


def _rebuild_error(kind: type[ProofmendError], args: tuple[Any, ...], fields: Mapping[str, object]) -> ProofmendError:
    """Make the error without its `__init__`, whose parameters differ from class to class."""
    error = kind.__new__(kind, *args)
    vars(error).update(fields)
    return error
