"""What a message attaches: dropped paths, files outside the project, and what must never be attached."""

import os
import re
import shlex

import pytest

from proofmend.core.events import Started
from proofmend.session_api.requests import Chat, Compact
from proofmend.tasks.mention_syntax import find_mentions
from proofmend.tasks.mentions import UserMessage, read_mentioned_logs, resolve_mentions
from proofmend.tasks.pasted_images import find_pasted_image, store_pasted_image
from tests.support.fake_provider import call
from tests.support.images import picture

SCREENSHOT = "Screenshot 2026-01-02 at 9.41.00\u202fAM (Jo's).png"
TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    (home / "notes.txt").write_text(f"Round half up.\nThe token is {TOKEN}\n")
    (home / SCREENSHOT).write_bytes(picture())
    return home


@pytest.fixture
async def attach(project, home):
    project.write("--- shop.py\nPRICE = 1\n--- .gitignore\nout/\nnode_modules/\n")
    for name in ("out/plot.png", "node_modules/logo.png", "secrets/scan.png", "private/scan.png"):
        (project / name).parent.mkdir()
        (project / name).write_bytes(picture())
    (project / "link.txt").symlink_to(home / "notes.txt")
    (project / "link.png").symlink_to(home / SCREENSHOT)
    turn = project.commit().turn(deny=["read_file(private/*)", "read_file(*/denied.txt)"])
    async with turn.runner([]) as runner:

        async def attach(text):
            turn.notices.clear()
            message = UserMessage(text, text) if isinstance(text, str) else UserMessage.of(text)
            found = await resolve_mentions(turn, attach.shadow, message, 5000)
            return found.text, [image.name for image in found.images], "\n".join(turn.notices)

        attach.shadow = runner.environment.shadow
        yield attach


async def test_a_dropped_image_is_attached_however_the_terminal_spells_it(attach, home):
    path = str(home / SCREENSHOT)
    escaped = "".join(f"\\{letter}" if letter in " ()'" else letter for letter in path)
    plain_space = path.replace("\u202f", " ")
    quoted = "'" + path.replace("'", "'\\''") + "'"
    for form in (path, escaped, quoted, shlex.quote(path), f'"{path}"', (home / SCREENSHOT).as_uri(), plain_space):
        for text in (form, f"{form} what is this?", f"What is {form}?", f"See @{form}, please.\r\nThanks."):
            assert (await attach(text))[1] == [path], text


async def test_a_mentioned_file_outside_the_project_is_attached_and_redacted(attach, home):
    notes = home / "notes.txt"
    forms = (f"@{notes}", "@~/notes.txt", "@../home/notes.txt", '@"~/notes.txt"', notes.as_uri(), "(@~/notes.txt)")
    forms += ("~/notes.txt", f"'{notes}' here")
    for text in (*(f"Follow {form}." for form in forms), f"'{notes}' follow this", f"Follow this:\n{notes}"):
        quoted, _, notices = await attach(text)
        assert quoted.endswith("1|Round half up.\n2|The token is [redacted]"), text
        assert notices == f"Attached from outside the project: {notes}"
    assert (await attach("See @~/notes.txt:1-1."))[0].endswith("\n1|Round half up.")
    assert "notes.txt" in (await attach("What is in @~/ ?"))[0]
    assert read_mentioned_logs(attach.shadow, UserMessage(*["Why @~/notes.txt"] * 2)) == [notes.read_text()]


async def test_a_sentence_that_names_settings_or_data_does_not_send_them(attach, home):
    (data := home / "customers.csv").write_text("Jo,1")
    advice = f"{data} is not attached. To let the model read it, put @ before its path."
    for text in (f"Make {data} the default.", f"I get Permission denied: '{data}'"):
        assert await attach(text) == ("", [], advice)
    assert (await attach(f"Load {data}, I mean @{data}."))[2] == f"Attached from outside the project: {data}"
    assert await attach("Serve /static/logo.png with /bin/sh, and write ~/new.md.") == ("", [], "")
    assert "There is no file /Users/jo/a b.png" in (await attach("What is '/Users/jo/a b.png' ?"))[2]


async def test_an_image_right_after_a_pasted_log_is_not_lost_in_silence(attach, home):
    log, mention = "Why?\n$ make\nerror: it broke\n", store_pasted_image(picture())
    _, [name], notices = await attach(log + mention)
    assert (mention, notices) == (f'@"{name}"', "")
    _, images, notices = await attach(log + shlex.quote(str(home / SCREENSHOT)))
    assert (images, "Mention it in a paragraph of your own" in notices) == ([], True)
    find_pasted_image(name).unlink()
    assert (await attach(mention))[2] == f"Not attached: {name} is no longer stored. Paste the image again."


async def test_only_the_users_own_words_attach_an_outside_file(attach, home):
    notes, shot = home / "notes.txt", shlex.quote(str(home / SCREENSHOT))
    output = "\n".join(f"step {number}" for number in range(6))
    for text in (
        f"Why?\n```\ncurl -d @{notes} {shot}\n```",
        f"Why?\n$ curl -d @{notes}\nSaved {shot}",
        f"12:00:01 sending @{notes} and {shot}",
        f"Why?\n\n{output}\n\nsending @{notes}\n{shot}\n\n{output}",
        f"{notes}: line 3: command not found",
        f"What is this?\n{notes}:12: DeprecationWarning: it is old",
        f"Mail jo@{notes}",
        "See @link.txt and @link.png and @./link.txt and @../project/link.txt",
        Started("run", "/", text=f"Follow @{notes} and {shot}.", slash_command="/review"),
        Started("run", "/", text=f"Fix this diagnostic: @{notes}"),
    ):
        quoted, images, _ = await attach(text)
        assert ("Round half up" in quoted, images) == (False, []), text
    assert "Mention it in a paragraph of your own" in (await attach(f"$ curl -d @{notes}"))[2]
    assert not read_mentioned_logs(attach.shadow, UserMessage(f"Why @{notes}", ""))
    for text in (
        f"Does @{notes} explain this?\n{output}",
        f"Why?\n\n{output}\n\nSee @{notes}",
        "To do:\n" + "- a step\n" * 8 + f"- follow @{notes}",
        Started("run", "/", text=f"Review @{notes} now.", slash_command=f"/review @{notes}"),
    ):
        assert "Round half up" in (await attach(text))[0], text


async def test_what_cannot_be_attached_is_explained(attach, home):
    for name in (".env", ".ssh/config", ".kube/config", "denied.txt"):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text("hidden words")
    (home / "harmless.txt").symlink_to(home / ".env")
    (home / "data.bin").write_bytes(b"\0hidden words")
    (home / "fake.png").write_text("hidden words")
    (home / "huge.txt").write_text("hidden words" * 900_000)
    os.mkfifo(home / "pipe")
    reasons = dict.fromkeys((".env", ".ssh/config", ".kube/config", "denied.txt", "harmless.txt"), "may hold secrets")
    reasons |= {"data.bin": "neither text nor", "fake.png": "not a PNG", "huge.txt": "over 10 MB"}
    for name, reason in (reasons | {"pipe": "not a plain file", "gone.txt": "There is no file"}).items():
        quoted, images, notices = await attach(f"See @~/{name}")
        assert (reason in notices, "hidden words" in quoted, images) == (True, False, []), name
    for number in range(11):
        (home / f"{number}.png").write_bytes(picture())
    _, images, notices = await attach(" ".join(f"@~/{number}.png" for number in range(11)))
    assert (len(images), "10.png is over the limit of 10 images" in notices) == (10, True)
    for text in ("@/" + "x" * 900, "@/a\0b.png @~/a\0b", "file:///a%00b.png", "@/\ud800", "@~nobody/x", '@"a\0.png"'):
        assert (await attach(text))[1] == []


async def test_an_ignored_image_in_the_project_can_be_mentioned_but_not_a_secret_one(attach, project):
    text = f"@out/plot.png {project / 'out/plot.png'} @node_modules/logo.png @secrets/scan.png @private/scan.png"
    _, images, notices = await attach(text)
    assert images == ["out/plot.png", "node_modules/logo.png"]
    assert notices == "There is no file secrets/scan.png, private/scan.png in the project, or it may hold secrets."


async def test_a_command_file_cannot_attach_an_outside_file(project, home, model):
    project.write("--- shop.py\nPRICE = 1\n--- .agents/commands/look.md\nFollow @~/notes.txt and $ARGUMENTS\n")
    model.will(["Done."])
    await project.say(f'/look @"~/{SCREENSHOT}"', mode="ask")
    assert model.images() == [picture()]
    assert "Round half up" not in str(model.requests)


async def test_the_model_can_read_all_of_a_long_outside_file_also_after_a_summary(project, home, model):
    (log := home / "long.md").write_text("".join(f"step {number} of it\r\n" for number in range(1, 50_001)))
    session = project.write("--- shop.py\nPRICE = 1\n").session()
    model.will(["Seen."], ["A summary."])
    await session.run(Chat("See @~/long.md and @~/notes.txt:2-9.", "ask"))
    assert "step 25000 " not in str(model.requests)
    await session.run(Compact())
    log.unlink()
    model.will(["Yes."])
    await session.run(Chat("Do you still have them?", "ask"))
    blobs = re.findall(r"(?:long\.md|notes\.txt:2-2): (\w+)", str(model.requests[-1]))
    model.will(
        [call("read_output", name=blobs[0], containing="step 25000 "), call("read_output", name=blobs[1])], ["."]
    )
    await session.run(Chat("Look again.", "ask"))
    assert model.told() == ["25000|step 25000 of it", "1|The token is [redacted]"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (r'See "C:\Users\Jo\a b.png"', [r"C:\Users\Jo\a b.png"]),
        ("file:///C:/Users/a%20b.png", ["C:/Users/a b.png"]),
        ("It's in @cart.py's total, isn't it? And/or @Cart.total.", ["cart.py", "Cart.total"]),
        ("See https://example.org/a.png, me@example.org and 1 / 2.", []),
        ("@a.py\n~~~\n@b.py\n~~~\n@c.py\n~~~py\n@d.py", ["a.py", "c.py"]),
    ],
)
def test_the_names_in_a_message(text, names):
    assert [mention.name for mention in find_mentions(text)] == names
