"""A project's own test command, such as `python manage.py test`, and how to read one from a line of text."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from proofmend.core.command_lines import join_words, split_words
from proofmend.core.errors import SetupError

_PYTHON = re.compile(r"(.*[/\\])?(python[\d.]*|pypy[\d.]*|py)(\.exe)?|\{env_?python\}|\$[({]?PYTHON\w*[)}]?")
_VARIABLE = re.compile(r"[A-Za-z_]\w*=.*")
_PYTHON_OPTION = re.compile(r"-([WX].*|b+|u|B)")
_RUN_TOOLS = ("uv", "poetry", "pipenv", "pdm", "hatch", "pixi")
_SHELL_WORDS = {"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"}
_EXAMPLES = 'Give one command, such as "python -m unittest discover -s tests" or "python manage.py test".'
_DJANGO_RUNNER = "django.test.runner.DiscoverRunner"


@dataclass(frozen=True)
class TestCommand:
    """A command that runs unittest's or Django's tests. The probe runs it in place of pytest."""

    arguments: tuple[str, ...]
    """What follows the interpreter and its options: `-m` and a module, or a script, and then their arguments."""
    folder: str = "."
    python_options: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    apps_folder: str = ""
    """The command takes the names of the packages in this folder, and sets up only those that it is given."""
    notes: tuple[str, ...] = ()
    """What a verdict has to say, because the run is not quite the user's own or leaves some tests out."""

    def __str__(self) -> str:
        return self.show("python", self.arguments)

    @property
    def script(self) -> str | None:
        """The path of the script in the project, if the command runs one."""
        return None if self.arguments[0] == "-m" else posixpath.normpath(posixpath.join(self.folder, self.arguments[0]))

    @property
    def is_django_admin(self) -> bool:
        """Whether this is Django's `test` command, whose options are known."""
        if self.script is None:
            return self.arguments[1:3] == ("django", "test")
        return self.arguments[1:2] == ("test",) and posixpath.basename(self.script) != "setup.py"

    def show(self, python: str, arguments: Sequence[str]) -> str:
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.variables]
        shown = " ".join([*variables, join_words([python, *self.python_options, *arguments])])
        return shown if self.folder == "." else f"cd {join_words([self.folder])} && {shown}"

    def arguments_for(self, paths: Iterable[str]) -> list[str]:
        """Return the arguments for a run that collects only these paths. The probe does the rest of the narrowing."""
        prefix = f"{self.apps_folder}/"
        apps = [path.removeprefix(prefix).partition("/")[0] if path.startswith(prefix) else "" for path in paths]
        labels = dict.fromkeys(apps) if self.apps_folder and all(map(str.isidentifier, apps)) else ()
        return [*self.arguments, *labels, *(["--noinput"] if self.is_django_admin else [])]

    def with_djangos_runner(self) -> "TestCommand":
        """Return the command with Django's own runner, for a project whose runner starts no suite that we can see."""
        note = (
            "the project's TEST_RUNNER does not run a unittest suite in its own process, so Django's default runner "
            f"was used in its place; `{self}` may find other tests or get other results"
        )
        arguments = (*self.arguments, f"--testrunner={_DJANGO_RUNNER}")
        return replace(self, arguments=arguments, notes=(*self.notes, note))


def parse_command(text: str, folder: str) -> TestCommand | None:
    """Read a command as it is typed in `folder`. Return None for plain `pytest`, or raise `SetupError`."""
    moved_to, words = _split_off_cd(text, folder)
    folder = moved_to or folder
    if folder.startswith(("/", "..")):
        raise _make_error(text, "leaves the project", "Give its folder relative to the project's.")
    if not _SHELL_WORDS.isdisjoint(words):
        raise _make_error(text, "needs a shell")
    variables = []
    while words and _VARIABLE.fullmatch(words[0]):
        name, _, value = words.pop(0).partition("=")
        variables.append((name, value))
    options, words = _drop_launchers(words)
    if words in (["pytest"], ["-m", "pytest"]):
        if variables or set(options) - {"-u"}:
            advice = "Give variables in the envFile setting, and pytest's own -W in pytestArgs."
            raise _make_error(text, "has variables or Python's options, which pytest would not get", advice)
        return None
    if words[:1] == ["pytest"] or words[:2] == ["-m", "pytest"]:
        raise _make_error(text, "has arguments for pytest", "Give those with --pytest-arg (the pytestArgs setting).")
    if words[:1] in (["unittest"], ["django-admin"]):
        words = ["-m", words[0].removesuffix("-admin"), *words[1:]]
    if not words or not (len(words) > 1 if words[0] == "-m" else words[0].endswith(".py")):
        raise _make_error(text, "does not run a Python module or script")
    return _without_disturbing_options(TestCommand(tuple(words), folder, tuple(options), tuple(variables)))


def find_pytest_folder(text: str, folder: str) -> str | None:
    """Return where `cd FOLDER && pytest` leads when it is typed in `folder`. Any other command gives None."""
    with suppress(SetupError):  # that is reported when the command is chosen
        if parse_command(text, folder) is None:
            return _split_off_cd(text, folder)[0]
    return None


def _split_off_cd(text: str, folder: str) -> tuple[str | None, list[str]]:
    """Return the folder that the command begins by changing to, if it does, and the rest of its words."""
    try:
        words = split_words(text.strip().removeprefix("$ ").replace(".\\", "./"))
    except ValueError as error:
        raise _make_error(text, f"cannot be read ({str(error).lower()})") from None
    if words[:1] == ["cd"] and words[2:3] == ["&&"]:
        return posixpath.normpath(posixpath.join(folder, words[1])), words[3:]
    return None, words


def _make_error(text: str, problem: str, advice: str = _EXAMPLES) -> SetupError:
    return SetupError("bad-setting", f"The test command {text!r} (the testCommand setting) {problem}.", advice)


def _drop_launchers(words: list[str]) -> tuple[list[str], list[str]]:
    """Return the interpreter's options, and the words that follow `uv run`, `python` and `coverage run`."""
    options: list[str] = []
    if words[1:2] == ["run"] and words[0] in _RUN_TOOLS:
        words = words[2:]
    if words and _PYTHON.fullmatch(words[0]):
        words = words[1:]
        while words and _PYTHON_OPTION.fullmatch(words[0]):
            count = 2 if words[0] in ("-W", "-X") else 1
            options, words = [*options, *words[:count]], words[count:]
    if words[:3] == ["-m", "coverage", "run"] or words[:2] == ["coverage", "run"]:
        words = words[next((at for at, word in enumerate(words) if at and _starts_program(word)), len(words)) :]
    return [option for option in options if option != "-B"], words


def _starts_program(word: str) -> bool:
    return word == "-m" or (word.endswith(".py") and not word.startswith("-"))


def _without_disturbing_options(command: TestCommand) -> TestCommand:
    """Leave out Django's options that start workers, wait for input, or give each run another order."""
    kept, notes, words = [], [], list(command.arguments)
    while words:
        name, _, value = (word := words.pop(0)).partition("=")
        if name == "--parallel":
            value = value or (words.pop(0) if words and re.fullmatch(r"\d+|auto", words[0]) else "auto")
            kept.append("--parallel=1")
            notes += [] if value == "1" else ["the tests ran in one process, and not with --parallel"]
        elif word == "--shuffle" and not (words and words[0].isdigit()):
            notes.append("the tests ran in their plain order, since --shuffle has no seed")
        elif word != "--pdb":
            kept.append(word)
    return replace(command, arguments=tuple(kept), notes=tuple(notes))
