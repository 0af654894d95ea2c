"""The steps of the guided set-up, apart from its questions: checking each answer, trying the model, and storing it."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from urllib.parse import urlsplit

from proofmend.core import system_keyring
from proofmend.core.configuration import read_user_settings, user_file
from proofmend.core.errors import SetupError
from proofmend.core.logins import KeyStore, Login, load_logins, logins_file, save_login
from proofmend.core.model_names import DEFAULT_MODEL, SHORT_NAMES
from proofmend.core.providers import PROVIDERS, Provider, account_of
from proofmend.core.secrets import Redactor
from proofmend.core.system_keyring import KeyringError
from proofmend.core.trust import Payment
from proofmend.core.user_settings import save_user_model
from proofmend.model.access import (
    Access,
    address_in_environment,
    build_url,
    find_access,
    is_key_in_environment,
    is_same_address,
)
from proofmend.model.catalog import ask_for_models, resolve_model
from proofmend.model.factory import create_model, payment_for
from proofmend.model.trial import try_model


@dataclass(frozen=True)
class ProviderGuide:
    """What the set-up tells the user about one provider."""

    title: str
    model: str = ""
    """The model that is suggested. Without one, only the user can know the name."""
    key_page: str = ""
    sign_in: str = ""
    """How to sign in to a cloud, which has a region and no key."""


GUIDES = {
    "anthropic": ProviderGuide("Anthropic", DEFAULT_MODEL, "https://platform.claude.com/settings/keys"),
    "openai": ProviderGuide("OpenAI, or any compatible server", "gpt-6.2-sol", "https://platform.openai.com/api-keys"),
    "openrouter": ProviderGuide("OpenRouter", "anthropic/claude-sonnet-5.6", "https://openrouter.ai/keys"),
    "gemini": ProviderGuide("Google's Gemini", "gemini-3.8-flash", "https://aistudio.google.com/apikey"),
    "deepseek": ProviderGuide("DeepSeek", "deepseek-v4-pro", "https://platform.deepseek.com/api_keys"),
    "azure": ProviderGuide("a deployment on Azure OpenAI"),
    "bedrock": ProviderGuide(
        "Claude on Amazon Bedrock", f"global.anthropic.{DEFAULT_MODEL}", sign_in="`aws configure` or `aws sso login`"
    ),
    "vertex": ProviderGuide(
        "Claude on Google's Vertex AI", DEFAULT_MODEL, sign_in="`gcloud auth application-default login`"
    ),
    "ollama": ProviderGuide("Ollama, on a machine of yours"),
    "llamacpp": ProviderGuide("llama-server, or another free server of yours"),
    "responses": ProviderGuide("a gateway with OpenAI's Responses API", "gpt-6.2-sol"),
}
_WRAPPING = " \t\"'`<>"


def read_choice(text: str) -> tuple[Provider, str]:
    """Return the provider and the model in PROVIDER, PROVIDER:NAME or a name of Claude's. The model may be ""."""
    text = text.strip(_WRAPPING)
    _refuse_a_key(text)
    prefix, _, name = text.partition(":")
    if prefix.lower() in GUIDES:
        return PROVIDERS[prefix.lower()], name
    if text.startswith("claude-") or text.lower() in SHORT_NAMES:
        return PROVIDERS["anthropic"], text
    near = get_close_matches(prefix.lower(), GUIDES, n=1)
    advice = f"Did you mean {near[0]}?" if near else f"Write PROVIDER or PROVIDER:NAME, with {', '.join(GUIDES)}."
    raise SetupError("bad-model", "That names no provider that can be set up here.", advice)


def read_model(provider: Provider, text: str) -> str:
    """Return the value of the model setting, for a name with or without its provider."""
    name = text.strip(_WRAPPING).removeprefix(f"{provider.name}:")
    _refuse_a_key(name)
    if not re.fullmatch(r"\S{1,300}", name) or not name.isprintable():
        message = "A model's name is one word." if name else f"There is no usual model for {provider.name}."
        raise SetupError("bad-model", message, f"Name one, as in {provider.name}:NAME.")
    return resolve_model(name) if provider.name == "anthropic" and ":" not in name else f"{provider.name}:{name}"


def suggest_model(provider: Provider, address: str) -> str:
    """Return the provider's model that is in the user's settings, or else its usual one, or ""."""
    current = read_user_settings().model or "none"
    if current != "none" and account_of(current) == provider.account:
        return current.partition(":")[2] or current
    is_another_server = provider.name == "openai" and not is_same_address(provider, address, provider.default_address)
    return "" if is_another_server else GUIDES[provider.name].model


def suggest_address(provider: Provider) -> str:
    """Return the stored address, or else the usual one.

    A hosted provider's variable is not followed, since a project's tools may have set it, and a key would go there.
    """
    if login := load_logins().get(provider.account):
        return login.address
    is_the_users_own = provider.is_local or not provider.default_address
    return (address_in_environment(provider) if is_the_users_own else "") or provider.default_address


def read_address(provider: Provider, text: str) -> str:
    """Return the address to store, or for a cloud its region. An empty region is left to the cloud's own tools."""
    address = text.strip(_WRAPPING)
    _refuse_a_key(address)
    if GUIDES[provider.name].sign_in:
        if not re.fullmatch(r"[a-z0-9-]*", address):
            raise SetupError("bad-provider", "That is not a region.", "Give one such as us-east-1, or global.")
        return address
    if "://" not in address and not provider.is_local:
        address = f"https://{address}"
    try:
        parts = urlsplit(build_url(provider, address))
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not text.strip(_WRAPPING) or not re.fullmatch(r"[!-~]+", address):
        advice = f"Give one such as {provider.default_address or 'https://NAME.openai.azure.com'}."
        raise SetupError("bad-provider", f"{provider.name} needs the address of its server.", advice)
    if parts.password:
        raise SetupError("bad-provider", "That address has a password in it.", "Give the password as the key.")
    return address


def _refuse_a_key(text: str) -> None:
    if Redactor()(text) != text:
        advice = "A key is asked for by itself, or read from standard input, so that nothing shows or records it."
        raise SetupError("bad-arguments", "That looks like a key.", advice)


def choose_access(provider: Provider, address: str, key: str) -> Access:
    """Return how the provider is to be reached: with the pasted key, or else with one that is there for the address."""
    if key:
        return Access(provider, address, "pasted", Login(address=address, key=key))
    stored = load_logins().get(provider.account)
    if stored and stored.store and is_same_address(provider, stored.address, address):
        return Access(provider, address, "stored", stored)
    is_in_environment = is_key_in_environment(provider, address)
    return Access(provider, address, "environment" if is_in_environment else None, Login(address=address))


def needs_key(access: Access) -> bool:
    """Return whether the provider cannot work unless the user gives a key."""
    provider = access.provider
    if access.key_source or provider.is_local or GUIDES[provider.name].sign_in:
        return False
    if provider.name == "anthropic":  # its own address may be reached with the sign-in of `ant auth login`
        return not access.is_own_address
    return access.is_own_address or provider.name == "azure"


def list_offered_models(access: Access) -> list[str]:
    """Return the models that there are to choose from. Only a server of the user's own is asked."""
    if access.provider.name == "anthropic":
        return list(SHORT_NAMES.values())
    return ask_for_models(access) if access.provider.api == "chat" and not _is_hosted(access) else []


def _is_hosted(access: Access) -> bool:
    return access.is_own_address and not access.provider.is_local


async def check_access(access: Access, setting: str, sends_request: bool) -> str:
    """Make the model's client, which finds a missing sign-in or extra. Return how the test request went, or ""."""
    model = create_model(setting, access)
    try:
        await model.ready()
        return await try_model(model, read_user_settings()) if sends_request else ""
    finally:
        await model.close()


def store_access(access: Access, store: KeyStore | None) -> tuple[KeyStore | None, list[str]]:
    """Store the address and the key. Return where the key is, and what the user is to be told.

    With no `store`, a pasted key goes to the keyring if that works, and a stored one stays where it is.
    """
    account, login, notes = access.provider.account, access.login, []
    assert login
    earlier = load_logins().get(account)
    if login.store == "keyring" and store == "file":
        login = Login(address=login.address, key=access.read_key())
    elif login.key and (store == "keyring" or (store is None and access.key_source == "pasted")):
        try:
            login = login.move_key_to_keyring(account)
        except KeyringError as error:
            if store == "keyring":
                raise
            notes.append(str(error))
    is_needless = not login.store and is_same_address(access.provider, login.address, access.provider.default_address)
    save_login(account, None if is_needless else login)
    if earlier and earlier.store == "keyring" != login.store:
        notes += _delete_from_keyring(account)
    if earlier and earlier.store and not is_same_address(access.provider, earlier.address, login.address):
        notes.append(f"The key for {earlier.address} is no longer stored, since a provider has only one address.")
    if login.store:
        place = "the system's keyring" if login.store == "keyring" else f"{logins_file()}, which only you can read"
        notes.append(f"The key is in {place}. It is sent only to {login.address}.")
    return login.store, [*notes, *_describe_overrides(access)]


def store_model(model: str) -> Payment | None:
    """Make it the user's model, and return what their requests may now cost."""
    save_user_model(model)
    return payment_for(read_user_settings())


def _describe_overrides(access: Access) -> list[str]:
    provider, in_effect = access.provider, find_access(access.provider)
    if access.address and not is_same_address(provider, in_effect.address, access.address):
        return [f"{provider.address_variable} names another address. While it is set, what you gave here is not used."]
    if in_effect.key_source == "environment" and access.key_source != "environment":
        return [f"Your environment also has a key for {provider.account}. While it is set, that one is used."]
    return []


def remove_access(provider: Provider) -> list[str]:
    """Remove the provider's key and address, and its model if that would no longer work. Return what was done."""
    account, model = provider.account, read_user_settings().model
    if not (login := load_logins().get(account)):
        return [f"Nothing is stored for {account}."]
    save_login(account, None)
    notes = _delete_from_keyring(account) if login.store == "keyring" else []
    if not login.store:
        notes.append(f"The address for {account} is removed.")
    elif not notes:
        notes.append(f"The key for {account} is removed. It stays valid until you revoke it at the provider.")
    still_works = find_access(provider).key_source and is_key_in_environment(provider, login.address)
    if model and model != "none" and account_of(model) == account and not still_works:
        save_user_model(None)
        notes.append(f"{model} is no longer the model in {user_file()}.")
    return notes


def _delete_from_keyring(account: str) -> list[str]:
    try:
        system_keyring.delete_key(account)
    except KeyringError as error:
        advice = "The earlier key is no longer used, but is still in the keyring. Delete it there, under proofmend."
        return [f"{error.message} {advice}"]
    return []
