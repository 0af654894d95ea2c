"""Questions that only the user can answer."""

from types import SimpleNamespace

from proofmend.conversation.store import Conversation
from proofmend.core.events import Choice, QuestionAnswered
from proofmend.core.settings import Settings
from proofmend.core.trust import load_grants, save_grants
from proofmend.tasks.consent import agree_to_no_sandbox
from proofmend.tasks.turn import Turn
from tests.support.project import RecordingClient


async def test_trust_that_is_taken_back_while_a_question_waits_stays_so(project):
    def set_trust(trusted):
        save_grants(project.root, load_grants(project.root).model_copy(update={"trusted": trusted}))

    async def user(question):
        set_trust(False)
        return QuestionAnswered(question.id, Choice.ALWAYS)

    set_trust(True)
    turn = Turn(project.root, Settings(sandbox="auto"), RecordingClient(user), Conversation())
    await agree_to_no_sandbox(turn, SimpleNamespace(backend=SimpleNamespace(confines=False)))
    grants = load_grants(project.root)
    assert (grants.unconfined, grants.trusted) == (True, False)
