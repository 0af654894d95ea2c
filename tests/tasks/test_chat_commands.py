"""The commands that every front end has: `!`, /compact, /context, /model and /accept with files."""

import asyncio

import pytest

from proofmend.core.errors import ProviderError, SetupError
from proofmend.core.events import CommandRan
from proofmend.core.log import Log
from proofmend.core.settings import Settings
from proofmend.session import queries
from proofmend.session_api.chat_commands import ChatCommand, choose_files, parse_chat_command
from proofmend.session_api.requests import Chat, Compact, Resume, Revise, RunCommand
from proofmend.workspace.draft import Change, Draft
from tests.support.fake_provider import FakeProvider, Refusal, call, propose
from tests.support.project import RecordingClient

DRAFT = Draft(dict.fromkeys(["a/util.py", "a/my notes.md", "b/util.py", "b/main.py"], Change(None, b"")))


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        (" /Compact  keep the API\n", (ChatCommand.COMPACT, "keep the API")),
        ("! ls -l", (ChatCommand.SHELL, "ls -l")),
        ("![shot](a.png) is wrong", None),
        ("!!!!! Interrupted: 1 error during collection !!!!!", None),
        ("/diff/a.py is wrong", None),
        ("/init", None),
    ],
)
def test_what_is_a_command(text, parsed):
    assert parse_chat_command(text) == parsed


@pytest.mark.parametrize(
    ("words", "paths"),
    [
        ("main.py", ["b/main.py"]),
        ("./a/util.py, @b\\main.py", ["a/util.py", "b/main.py"]),
        ("a/", ["a/my notes.md", "a/util.py"]),
        ("a/my notes.md", ["a/my notes.md"]),
        ("*.md", ["a/my notes.md"]),
        ("{a,b}/util.py", ["a/util.py", "b/util.py"]),
        ("b/{main, util}.py", ["b/main.py", "b/util.py"]),
        ("b/**", ["b/main.py", "b/util.py"]),
        ("main.py,a/util.py", ["a/util.py", "b/main.py"]),
        ("!a/", ["b/main.py", "b/util.py"]),
        ("!main.py !*.md", ["a/util.py", "b/util.py"]),
        ("*.py !{a,c}/*", ["b/main.py", "b/util.py"]),
    ],
)
def test_choosing_files_of_a_proposal(words, paths):
    assert list(choose_files(DRAFT, words)) == paths


def test_a_glob_may_leave_out_the_first_folders_and_a_name_is_no_glob():
    draft = Draft(dict.fromkeys(["src/a/x.py", "src/b/[id].py", "src/b/i.py", "!y.py"], Change(None, b"")))
    chosen = [list(choose_files(draft, words)) for words in ("a/*.py", "[id].py", "!y.py")]
    assert chosen == [["src/a/x.py"], ["src/b/[id].py"], ["!y.py"]]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("util.py", "could be any of"),
        ("main.py c.py", "does not change c.py"),
        ("!mian.py", "does not change mian.py"),
        ("!", "does not change !"),
        ("*.py !*.py", "leaves out every file"),
        ("*.{py,md", "braces do not match"),
    ],
)
def test_a_file_that_is_unclear_chooses_nothing(words, why):
    with pytest.raises(SetupError, match=why):
        choose_files(DRAFT, words)


async def test_a_command_runs_on_the_draft_changes_nothing_and_is_told_to_the_model_once(project, model):
    model.will([call("write_file", path="new.md", content="drafted\n"), propose()], ["Yes."])
    project.write("--- old.md\nold\n")
    before, session = project.contents(), project.session(client=(client := RecordingClient()))
    proposal = (await session.run(Chat("Write it."))).proposal
    await session.run(RunCommand("cat new.md; echo x > old.md; exit 4"))
    (ran,) = (event for event in client.events if isinstance(event, CommandRan))
    assert ran.output == "drafted"
    assert "status 4" in ran.headline
    assert "old.md were not kept" in ran.headline
    assert (project.contents(), session.waiting_proposal().draft) == (before, proposal.draft)
    await session.run(Chat("See that?", "ask"))
    assert "exit 4\ndrafted\n" in model.told()[-1]
    await session.run(Chat("Sure?", "ask"))
    assert "exit 4" not in model.told()[-1]


async def test_no_secret_reaches_the_model_through_a_command_a_mention_or_what_a_summary_is_to_keep(project, model):
    secret = "Xq7" * 9
    project.write(f"--- .env\nTOKEN={secret}\n--- copy.txt\nIt is {secret}.\n--- people.csv\nAda Lovelace\n")
    model.will(["Seen."])
    session = project.session(deny=["read_file(*.{csv,db})"])
    await session.run(RunCommand("cat .env copy.txt people.csv; rev .env"))
    await session.run(Chat(f"See @.env, @people.csv and @{project / '.env'}.", "ask"))
    await session.run(Compact(f"the token {secret}"))
    sent = str([model.requests, model.summaries])
    assert "It is [redacted]." in sent
    assert [text for text in (secret, secret[::-1], "Lovelace") if text in sent] == []


async def test_a_command_can_be_the_first_thing_in_a_conversation(project, model):
    model.will(["Yes."])
    await (session := project.session()).run(RunCommand("echo hello"))
    await project.say("See that?", to={"id": session.conversation.id}, mode="ask")
    assert "$ echo hello\nhello" in model.told()[-1]


async def test_a_command_is_told_to_the_model_when_unfinished_work_goes_on(project, model):
    model.will([call("list_files")], ["Done."])
    session = project.session(max_steps=1)
    await session.run(Chat("Look around.", "ask"))
    await session.run(RunCommand("echo hello"))
    session.steer("See that?")
    await session.run(Resume())
    assert "$ echo hello\nhello" in "".join(model.told())


async def test_the_model_is_told_that_editing_a_proposal_has_dropped_its_unfinished_edits(project, model):
    model.will([call("write_file", path="a.md", content="a\n"), propose()])
    proposal = (await (session := project.session()).run(Chat("Write a."))).proposal
    model.will([call("write_file", path="b.md", content="b\n"), call("ask_user", question="More?")], ["Fine."])
    session = await crash_at_question(project, Chat("And b."), to={"id": session.conversation.id})
    await session.run(Revise(proposal.id, proposal.draft, {"a.md": "mine\n"}))
    assert list(session.draft_so_far()) == ["a.md"]
    await session.run(Chat("Well?", "ask"))
    assert "Your later edits are gone" in "".join(model.told())


async def crash_at_question(project, request, to=None):
    """Return a new session in a conversation whose process has died while a question was open."""
    is_asking = asyncio.Event()

    async def wait(question):
        is_asking.set()
        await asyncio.Event().wait()

    session = project.session(to, RecordingClient(wait))
    work = asyncio.create_task(session.run(request))
    await is_asking.wait()
    logged = (path := Log(session.conversation.id).path).read_bytes()
    session.cancel()
    await asyncio.gather(work, return_exceptions=True)
    path.write_bytes(logged)
    return project.session({"id": session.conversation.id})


async def test_text_is_not_taken_as_the_answer_to_a_question_that_a_summary_has_replaced(project, model):
    model.will([call("ask_user", question="Which colour?")], ["Fine."])
    session = await crash_at_question(project, Chat("Paint it."))
    assert session.read_answer("Red.").words == "Red."
    await session.run(Compact())
    assert session.read_answer("Red.") is None
    await session.run(Chat("Red."))
    assert (model.told()[-1].endswith("Red."), model.complaints) == (True, [])


async def test_the_conversation_stays_whole_if_no_model_can_summarise_it_on_request(project, model):
    model.will(["One."], ["Two."])
    model.summary = Refusal(400)
    await (session := project.session()).run(Chat("First.", "ask"))
    with pytest.raises(ProviderError, match="The conversation is as it was"):
        await session.run(Compact())
    await session.run(Chat("Second.", "ask"))
    assert len(model.requests[-1]["messages"]) == 3


async def test_compacting_on_request_keeps_the_rules_and_the_request(project, model):
    project.write("--- AGENTS.md\nUse tabs.\n--- long.txt\n" + "A line of some length.\n" * 300)
    model.will([call("read_file", path="long.txt")], ["It is long."])
    session = project.session()
    with pytest.raises(SetupError, match="nothing to summarise"):
        await session.run(Compact())
    await session.run(Chat("Read long.txt.", "ask"))
    assert "%)" in (context := session.describe_context())
    assert context.split("\n")[2].startswith("- results of tools")
    await session.run(Compact("the length"))
    assert "above all: the length" in str(model.summaries[-1])
    await session.run(Chat("And now?", "ask"))
    (message,) = map(str, model.requests[-1]["messages"])
    assert all(text in message for text in ("A summary.", "Use tabs.", "Read long.txt.", "And now?"))
    assert "A line of some length" not in message


def test_the_models_are_listed_with_those_of_a_provider_that_is_set_up(model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", FakeProvider.KEY)
    model.models = ["small", "large"]
    listed = queries.list_models(Settings(model="openai:small"))
    assert [(each.name, each.remark) for each in (listed[0], listed[-1])] == [
        ("openai:small", "in use"),
        ("openai:large", ""),
    ]
    assert queries.resolve_model("Opus") == next(each.name for each in listed if each.short_name == "opus")
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    assert "openai:large" not in [each.name for each in queries.list_models(Settings())]
