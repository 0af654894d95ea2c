"""The steps of the guided set-up, for a front end. It needs no project, and loads none of the tasks."""

from proofmend.model.access import Access
from proofmend.model.setup import (
    GUIDES,
    check_access,
    choose_access,
    list_offered_models,
    needs_key,
    read_address,
    read_choice,
    read_model,
    remove_access,
    store_access,
    store_model,
    suggest_address,
    suggest_model,
)

__all__ = [
    "GUIDES",
    "Access",
    "check_access",
    "choose_access",
    "list_offered_models",
    "needs_key",
    "read_address",
    "read_choice",
    "read_model",
    "remove_access",
    "store_access",
    "store_model",
    "suggest_address",
    "suggest_model",
]
