"""The `setup` command, which asks for a provider, a key and a model. Off a terminal it reads the key from stdin."""

import asyncio
import getpass
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import TypeVar

from proofmend.cli.questions import NO, YES
from proofmend.cli.screen import Screen, print_json
from proofmend.core.configuration import read_user_settings, user_file
from proofmend.core.errors import CancelledByUserError, ProofmendError, SetupError
from proofmend.core.pasted_key import LONGEST_PASTE, read_pasted_key
from proofmend.core.providers import Provider
from proofmend.session import model_setup
from proofmend.session.model_setup import GUIDES, Access

T = TypeVar("T")
_MOST_LISTED = 20
_NOTHING_STORED = "Nothing was stored."
_KEPT_KEYS = {"stored": "keeps the stored one", "environment": "uses the one in your environment"}


def run_setup(arguments: Namespace) -> int:
    read_user_settings()  # a broken file is refused before the user has gone to any trouble
    dialogue = _Dialogue(arguments)
    provider, name = dialogue.choose_provider()
    model = store = None
    if arguments.remove:
        notes = model_setup.remove_access(provider)
    else:
        access = dialogue.choose_key(provider, dialogue.choose_address(provider))
        model = dialogue.choose_model(access, name)
        dialogue.check(access, model)
        store, notes = model_setup.store_access(access, arguments.store)
        if not arguments.keep_model:
            payment = model_setup.store_model(model)
            notes.append(f"The model is now {model}, as set in {user_file()}.")
            if payment:
                notes.append(f"{payment} So does the `fix` of `proofmend mcp`, unless it is started with --model none.")
    if arguments.json:
        print_json({"provider": provider.name, "model": model, "store": store, "notes": [*dialogue.notes, *notes]})
    else:
        for note in notes:
            Screen(sys.stdout).prose(note)
    return 0


class _Dialogue:
    """Takes each answer from the command line. On a terminal it asks for the rest, and asks again after a mistake."""

    def __init__(self, arguments: Namespace) -> None:
        self.notes: list[str] = []
        self._arguments = arguments
        self._screen = Screen(sys.stderr)
        self._can_ask = sys.stdin.isatty() and sys.stderr.isatty() and not arguments.json

    def choose_provider(self) -> tuple[Provider, str]:
        if self._arguments.model:
            return model_setup.read_choice(self._arguments.model)
        if not self._can_ask:
            advice = "Name one, as in `proofmend setup anthropic < key.txt`, or run this on a terminal."
            raise SetupError("bad-arguments", "No provider is named.", advice)
        names = list(GUIDES)
        self._list([f"{name:12}{guide.title}" for name, guide in GUIDES.items()])
        return self._ask("Provider", "" if self._arguments.remove else names[0], model_setup.read_choice, names)

    def choose_address(self, provider: Provider) -> str:
        if self._arguments.address is not None:
            return model_setup.read_address(provider, self._arguments.address)
        suggested, is_cloud = model_setup.suggest_address(provider), bool(GUIDES[provider.name].sign_in)
        is_usual = suggested == provider.default_address
        is_hosted = provider.default_address and not provider.is_local
        if self._can_ask and not (is_hosted and is_usual and provider.account != "openai"):
            question = "Region" if is_cloud else "Address"
            return self._ask(question, suggested, lambda text: model_setup.read_address(provider, text))
        if is_hosted and not is_usual:  # a new key could be for either, and must not go to the wrong one
            message = f"{provider.account} has been set up with the address {suggested}."
            raise SetupError("bad-arguments", message, f"Give --address with that, or with {provider.default_address}.")
        return model_setup.read_address(provider, suggested)

    def choose_key(self, provider: Provider, address: str) -> Access:
        guide, without = GUIDES[provider.name], model_setup.choose_access(provider, address, "")
        if guide.sign_in:
            self._tell(f"{provider.name} uses your cloud's own sign-in, as made by {guide.sign_in}. No key is stored.")
            return without

        def read(pasted: str) -> Access:
            key = read_pasted_key(pasted, provider, without.is_own_address and not provider.is_local)
            if not key and model_setup.needs_key(without):
                advice = "Paste it." if self._can_ask else "Pass it on standard input."
                raise SetupError("no-key", f"{provider.name} needs a key.", advice)
            return model_setup.choose_access(provider, address, key)

        if not self._can_ask:
            return read("" if sys.stdin.isatty() else self._read_input())
        if guide.key_page and without.is_own_address:
            self._screen.hint(f"You can make a key at {guide.key_page}")
        return self._repeat(lambda: read(self._ask_unseen(f"Paste the key. It is not shown{_if_empty(without)}: ")))

    def choose_model(self, access: Access, name: str) -> str:
        provider = access.provider
        suggested = model_setup.suggest_model(provider, access.address)
        if name or not self._can_ask:
            return model_setup.read_model(provider, name or suggested)
        offered = model_setup.list_offered_models(access)[:_MOST_LISTED]
        self._list(offered)
        question = "The deployment's name" if provider.name == "azure" else "Model"
        default = suggested or next(iter(offered), "")
        return self._ask(question, default, lambda text: model_setup.read_model(provider, text), offered)

    def check(self, access: Access, model: str) -> None:
        """Make the client, and try it if the user wants. Raise if that fails, unless the user wants to go on."""
        sends_request = self._arguments.test_model
        if self._can_ask and not sends_request:
            sends_request = self._confirm("Try it with one tiny request, which holds none of your code?", True)
        if sends_request:
            self._show_progress(f"Asking {model}")
        try:
            if outcome := asyncio.run(model_setup.check_access(access, model, sends_request)):
                self._tell(outcome)
        except ProofmendError as error:
            if not self._can_ask:
                error.next_step = f"{error.next_step} {_NOTHING_STORED}".strip()
                raise
            self._show_error(error)
            if not self._confirm("Store it anyway?", False):
                raise SetupError(error.code, _NOTHING_STORED) from None

    def _read_input(self) -> str:
        self._show_progress("Reading the key, if there is one, from standard input")
        return sys.stdin.buffer.read(LONGEST_PASTE + 1).decode(errors="replace")

    def _ask(self, question: str, default: str, read: Callable[[str], T], numbered: Sequence[str] = ()) -> T:
        by_number = {str(number): choice for number, choice in enumerate(numbered, 1)}

        def ask_once() -> T:
            typed = self._read_line(f"{question} [{default}]:" if default else f"{question}:")
            return read(by_number.get(typed.rstrip("."), typed) or default)

        return self._repeat(ask_once)

    def _confirm(self, question: str, default: bool) -> bool:
        while (typed := self._read_line(f"{question} {'[Y/n]' if default else '[y/N]'}").lower()) not in YES + NO:
            if not typed:
                return default
        return typed in YES

    def _repeat(self, ask: Callable[[], T]) -> T:
        while True:
            try:
                return ask()
            except SetupError as error:
                self._show_error(error)

    def _read_line(self, question: str) -> str:
        if (typed := self._screen.ask(question)) is None:
            raise CancelledByUserError(_NOTHING_STORED)
        return typed

    def _ask_unseen(self, question: str) -> str:
        try:
            return getpass.getpass(question)
        except UnicodeDecodeError:
            raise SetupError("bad-key", "That has a character that no key has.", "Paste the key alone.") from None
        except EOFError:
            self._screen.line()
            raise CancelledByUserError(_NOTHING_STORED) from None

    def _list(self, choices: Sequence[str]) -> None:
        for number, choice in enumerate(choices, 1):
            self._screen.row((f"{number:4}. ", "cyan"), choice)

    def _tell(self, note: str) -> None:
        self.notes.append(note)
        if not self._arguments.json:
            Screen(sys.stdout).prose(note)

    def _show_progress(self, step: str) -> None:
        if not (self._arguments.quiet or self._arguments.json):
            self._screen.hint(step)

    def _show_error(self, error: ProofmendError) -> None:
        self._screen.prose((error.message, "red"), f" {error.next_step}")


def _if_empty(without: Access) -> str:
    """Return the end of the question for the key, which says what an empty answer does."""
    if model_setup.needs_key(without):
        return ""
    otherwise = "uses `ant auth login`" if without.provider.name == "anthropic" else "goes on without one"
    return f" (Enter {_KEPT_KEYS.get(without.key_source or '', otherwise)})"
