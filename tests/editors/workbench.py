"""Real VS Code, in code-server, driven through a browser as a user would drive it."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from playwright.sync_api import TimeoutError as BrowserTimeoutError
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import running_with
from tests.support.programs import needs

VSIX = Path(__file__).parents[2] / "dist/proofmend.vsix"
PATIENCE_MS = 90_000
_MENU_MS = 3000
_SETTINGS = {
    "files.autoSave": "off",
    "workbench.startupEditor": "none",
    "workbench.welcomePage.walkthroughs.openOnInstall": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "editor.cursorBlinking": "solid",
    "workbench.reduceMotion": "on",
    "git.enabled": False,
    "security.workspace.trust.startupPrompt": "never",
}
_QUIET_BROWSER = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
_IS_STORED = """async (text) => {
    const result = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    for (const {name} of await indexedDB.databases()) {
        if (name.startsWith("vscode-web-state-db")) {
            const database = await result(indexedDB.open(name));
            const values = await result(database.transaction("ItemTable").objectStore("ItemTable").getAll());
            database.close();
            if (values.some((value) => value.includes(text))) return true;
        }
    }
}"""


def until(condition):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def pack_extension(folder, identifier, source, **more):
    """Return a small extension, which stands in for another's."""
    publisher, name = identifier.split(".")
    manifest = {"name": name, "publisher": publisher, "version": "1.0.0", "engines": {"vscode": "^1.106.0"}}
    manifest |= {"main": "main.js", "capabilities": {"untrustedWorkspaces": {"supported": True}}, **more}
    with zipfile.ZipFile(folder / f"{name}.vsix", "w") as vsix:
        vsix.writestr("extension/package.json", json.dumps(manifest))
        vsix.writestr("extension/main.js", source)
    return folder / f"{name}.vsix"


@contextmanager
def workbench(home, settings, env, trusting=True, extensions=(), server_path=None):
    program = needs("code-server")
    folders = [
        "--config",
        home / "config.yaml",
        "--user-data-dir",
        home / "data",
        "--extensions-dir",
        home / "extensions",
    ]
    # The window is a remote one, and so cannot be relied on to take a machine's setting from the user's file.
    of_the_machine = {"proofmend.serverPath": str(server_path)} if server_path else {}
    for scope, values in (("User", _SETTINGS | settings), ("Machine", of_the_machine)):
        (home / "data" / scope).mkdir(parents=True, exist_ok=True)
        (home / "data" / scope / "settings.json").write_text(json.dumps(values))
    env = (
        os.environ
        | {"EXTENSIONS_GALLERY": "{}"}
        | {f"XDG_{k}_HOME": str(home / k) for k in ("CACHE", "STATE", "CONFIG", "DATA")}
        | env
    )
    # The extension falls back on the PATH, which would hide its failing to find the server in any other way.
    env["PATH"] = os.pathsep.join(each for each in os.get_exec_path(env) if not shutil.which("proofmend", path=each))
    installs = [word for vsix in (VSIX, *extensions) for word in ("--install-extension", vsix)]
    subprocess.run([program, *folders, *installs], env=env, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    options = ["--bind-addr", f"127.0.0.1:{port}", "--auth", "none", "--disable-telemetry", "--disable-update-check"]
    if trusting:
        options.append("--disable-workspace-trust")
    server = psutil.Popen([program, *folders, *options], env=env, stdout=subprocess.DEVNULL)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=needs("chromium"), args=_QUIET_BROWSER)
            _wait_for(port, server)
            expect.set_options(timeout=PATIENCE_MS)
            window = Workbench(browser.new_page(viewport={"width": 1280, "height": 720}), port, server)
            try:
                yield window
            finally:
                window.look(f"last-in-{home.name}")
    finally:
        for process in (*server.children(recursive=True), server):
            with suppress(psutil.Error):
                process.kill()
        server.wait()


def _wait_for(port, server):
    while True:
        assert server.poll() is None, "code-server has ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)


class Workbench:
    def __init__(self, page, port, server):
        self.page, self._port, self._server = page, port, server
        page.set_default_timeout(PATIENCE_MS)
        self.panel = page.frame_locator("iframe.webview").frame_locator("#active-frame")
        self.message = self.panel.get_by_label("Message")
        self.diff = page.locator(".monaco-diff-editor:visible")
        self.status = page.locator("[id='proofmend.proofmend.proofmend']")
        self.problems = page.locator("[id='status.problems']")
        self.tab = page.locator(".tab.active").first
        self.code = page.locator(".editor-instance > .monaco-editor:visible .view-lines").first

    def open_folder(self, path, kind="folder"):
        self.page.goto(f"http://127.0.0.1:{self._port}/?{kind}={path}")
        self.page.locator(".explorer-folders-view .monaco-list-row").first.wait_for()

    def pick(self, typed, label):
        """The palette closes when something else takes the focus, as an earlier command still may."""
        box, row = self.page.locator(".quick-input-box input"), self._row(label)
        for _ in range(PATIENCE_MS // _MENU_MS):
            with suppress(BrowserTimeoutError):
                if not box.is_visible():
                    self.page.keyboard.press("F1")
                box.fill(typed, timeout=_MENU_MS)
                row.click(timeout=5 * _MENU_MS)  # a slow click must not be made twice
                return
        raise AssertionError(f"The palette never offered {label}.")

    def choose(self, label):
        self._row(label).click()

    def _row(self, label):
        return self.page.locator(".quick-input-list .monaco-list-row", has_text=label).first

    def menu(self, label):
        """A menu ignores a click that comes as it opens."""
        self.page.locator(".monaco-menu .action-label", has_text=label).hover()
        self.page.keyboard.press("Enter")

    def command(self, title):
        self.pick(f">{title}", title)

    def open(self, name, line=1):
        self.pick(f"{name}:{line}", re.compile(rf"^\W*{re.escape(name)}"))
        expect(self.page.locator(".tab.active").first).to_have_attribute("data-resource-name", name)
        self.wait_for_cursor_in(name)

    def wait_for_cursor_in(self, name):
        expect(self.page.locator(f".monaco-editor.focused[data-uri*='/{name}']").first).to_be_visible()
        expect(self.page.locator(".quick-input-widget")).to_be_hidden()

    def first_action(self):
        """Just after the cursor has moved, the key sometimes opens no menu."""
        row = self.page.locator(".action-widget .monaco-list-row.focused")
        for _ in range(PATIENCE_MS // _MENU_MS):
            self.page.keyboard.press("Control+.")
            with suppress(AssertionError):
                expect(row).to_be_visible(timeout=_MENU_MS)
                break
        return row

    def lens(self, title):
        return self.page.locator(".codelens-decoration:visible a", has_text=re.compile(title))

    def button(self, name):
        return self.panel.get_by_role("button", name=name, exact=True).last

    def new_conversation(self):
        self.command("Proofmend: New Conversation")
        expect(self.button("Fix failing tests")).to_be_visible()
        expect(self.message).to_be_focused()

    def say(self, text):
        expect(self.button("Send")).to_be_visible()
        self.message.fill(text)
        self.message.press("Enter")

    def confirm(self, label):
        self.page.locator(".monaco-dialog-box").get_by_role("button", name=label, exact=True).click()

    def notification(self, text):
        return self.page.locator(".notification-list-item", has_text=text)

    def wait_until_stored(self, text):
        """An extension's state reaches the browser's database a moment after it is set."""
        until(lambda: self.page.evaluate(_IS_STORED, text))

    def reload_and_open_chat(self):
        """VS Code stores its layout only every few seconds, so the panel may come back closed."""
        logs = Path(self._server.environ()["XDG_STATE_HOME"]).glob("proofmend/conversations/*.jsonl")
        self.wait_until_stored(max(logs, key=lambda log: log.stat().st_mtime_ns).stem)
        self.page.reload()
        expect(self.status).to_be_visible()
        self.command("Proofmend: Open Chat")

    def language_server(self):
        below = self._server.children(recursive=True)
        (found,) = [each for each in running_with("serve") if each in below]
        return found

    def look(self, name):
        """Keeps a screenshot, if SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.wait_for_timeout(700)
            self.page.screenshot(path=f"{folder}/vscode-{name}.png")
