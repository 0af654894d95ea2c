"""Format 1 of the stored conversations and grants does not depend on what classes and sentences are called today."""

import json
import shutil
from typing import get_args

import pytest

from proofmend.conversation.history import find_conversation
from proofmend.core import events
from proofmend.core.errors import NewerFormatError
from proofmend.core.folders import project_folder
from proofmend.core.log import Log
from proofmend.core.log_format import TAGS, from_record, to_record
from proofmend.core.prompt_templates import EDIT_SELECTION, FIX_DIAGNOSTIC, FIX_TRACEBACK, WRITE_TEST
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.trust import Payment, load_grants
from proofmend.core.verdict import Reason, ReasonCode, Status, Verdict
from tests.contract.stored import ALL_LOGS, CHAT_LOG


def read_released_logs(*later):
    """Return each record that the first release wrote, and those in `later`, with the event that it is read as."""
    pairs = []
    for file in (*ALL_LOGS, *later):
        shutil.copy(file, (log := Log(file.stem)).path)
        pairs += zip(map(json.loads, file.read_text("utf-8").splitlines()[1:]), log.unread(), strict=True)
    return pairs


def includes(new, old):
    if isinstance(old, dict):
        return all(key in new and includes(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(includes, new, old)) if isinstance(old, list) else new == old


def test_every_released_record_is_read_whole_and_written_back_with_the_same_fields():
    pairs = read_released_logs(CHAT_LOG)
    assert {type(event) for _, event in pairs} == set(TAGS)
    for record, event in pairs:
        del record["time"]
        if payment := Payment.from_old_terms(record.get("about", "")):  # this sentence is migrated to a key
            record["about"] = payment.question_key
        assert includes(json.loads(json.dumps(to_record(event))), record), record


def test_only_passing_events_have_no_tag():
    passing = {events.Progress, events.Streamed, events.PaidModelChosen, events.FailuresSeen}
    assert set(get_args(events.Event)) - set(TAGS) == passing


def test_the_released_sentences_are_read_as_codes():
    found = [event for _, event in read_released_logs()]
    reasons = {r.text: r.code for event in found if isinstance(event, events.Proposed) for r in event.verdict.reasons}
    assert reasons["only the nearest tests have been seen to pass"] == ReasonCode.CUT_SHORT
    assert ReasonCode.CHANGE_NOT_RUN in reasons.values()
    assert events.HaltCode.PROVIDER_FAILED in {e.halt.code for e in found if isinstance(e, events.Finished) and e.halt}
    assert {e.text.split()[0] for e in found if isinstance(e, events.Step) and e.is_model_call} == {"Asking"}
    statuses = {event.status for event in found if isinstance(event, events.ProposalResolved)}
    assert statuses == set(ProposalStatus) - {ProposalStatus.WAITING}


@pytest.mark.parametrize(
    ("text", "own_words"),
    [
        ("Add a fee.", "Add a fee."),
        (EDIT_SELECTION.words.format(text="use a set"), "use a set"),
        *((template.words.format(text="x"), "") for template in (FIX_DIAGNOSTIC, FIX_TRACEBACK, WRITE_TEST)),
    ],
)
def test_the_users_own_words_are_found_in_a_released_request(text, own_words):
    assert from_record({"type": "Started", "task": "run", "root": "/", "text": text}, ()).own_words == own_words


def test_a_code_outlives_a_change_of_wording():
    verdict = Verdict(Status.INCONCLUSIVE, (Reason(ReasonCode.CUT_SHORT, "in other words"),))
    event = events.Finished(halt=events.Halt(events.HaltCode.PROVIDER_FAILED, "reworded"), verdict=verdict)
    Log("reworded").append(event)
    assert list(Log("reworded").unread()) == [event]


def test_an_answer_that_reads_like_a_status_stays_an_answer():
    written = [events.Asked("c.1", "Was it?", ("accepted", "rejected")), events.QuestionAnswered("c.1", "rejected")]
    for event in written:
        Log("c").append(event)
    assert list(Log("c").unread()) == written


def test_an_event_that_this_version_does_not_know_is_not_dropped_in_silence():
    (log := Log("later")).append(events.Started("run", "/"))
    with log.path.open("a") as file:
        file.write('{"type": "Invented", "time": 1}\n')
    with pytest.raises(NewerFormatError, match=r"later version of Proofmend\. Upgrade"):
        find_conversation("later")


def test_a_released_consent_to_pay_holds_without_its_sentence(project):
    terms = "Proofmend sends your code to a and b:c, and spends up to $0.5 on each request of yours."
    (project_folder(project.root) / "decisions.json").write_text(json.dumps({"format": 1, "terms": terms}))
    payment = Payment(models=["a", "b:c"], max_cost=0.5)
    assert load_grants(project.root).payment == payment
    waiting = from_record({"type": "Asked", "id": "c.1", "text": "", "choices": [], "about": terms}, ())
    assert waiting.about == payment.question_key


def test_grants_from_a_later_version_are_refused(project):
    (project_folder(project.root) / "decisions.json").write_text('{"format": 2, "trusted": {"until": 2030}}')
    with pytest.raises(NewerFormatError, match=r"decisions\.json was written by a later version"):
        load_grants(project.root)
