"""A real headless Neovim with the plugin, driven by keys and read from its windows."""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pynvim

from tests.support.programs import needs

PLUGIN = Path(__file__).parents[2] / "nvim-client"
_SERVE = [sys.executable, "-P", "-m", "proofmend", "serve"]
_PATIENCE_SECONDS = 60

# Messages and confirmations are kept, since a headless Neovim has nowhere to show them.
# The picker is Neovim's own, but overheard.
_INIT = """
local plugin, options = ...
vim.opt.runtimepath:prepend(plugin)
vim.g.proofmend = options
vim.o.columns, vim.o.lines, vim.o.more = 160, 50, false
_G.said, _G.own_notify = {}, vim.notify
vim.notify = function(message) table.insert(said, message) end
vim.fn.confirm = function(question) table.insert(said, question) return _G.confirms and 1 or 2 end
local select = vim.ui.select
vim.ui.select = function(items, how, on_choice)
  _G.choices = vim.tbl_map(how.format_item, items)
  select(items, how, on_choice)
end
"""
_WINDOW = """
for _, win in ipairs(vim.api.nvim_tabpage_list_wins(0)) do
  local buf = vim.api.nvim_win_get_buf(win)
  if vim.bo[buf].filetype == "proofmend-" .. ... then
    local bar = vim.api.nvim_eval_statusline(vim.wo[win].winbar, { winid = win, use_winbar = true }).str
    return bar .. "\\n" .. table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, true), "\\n")
  end
end
return ""
"""
_MARKS = """
local rows, namespace = {}, vim.api.nvim_create_namespace("proofmend.findings")
local filetype = "proofmend-" .. ...
local buf = vim.iter(vim.fn.tabpagebuflist()):find(function(buf) return vim.bo[buf].filetype == filetype end)
for _, mark in ipairs(buf and vim.api.nvim_buf_get_extmarks(buf, namespace, 0, -1, { details = true }) or {}) do
  for _, chunks in ipairs(mark[4].virt_lines or { mark[4].virt_text }) do
    table.insert(rows, mark[2] + 1 .. ": " .. vim.iter(chunks):map(function(chunk) return chunk[1] end):join(""))
  end
end
return table.concat(rows, "\\n")
"""
_LENSES = """
local shown = vim.lsp.codelens.enable and vim.tbl_map(function(found) return found.lens end, vim.lsp.codelens.get())
return vim.tbl_map(function(lens) return lens.command.title end, shown or vim.lsp.codelens.get(0))
"""


class Neovim:
    def __init__(self, root, **options):
        arguments = f"{json.dumps(str(PLUGIN))}, vim.json.decode([[{json.dumps({'cmd': _SERVE, **options})}]])"
        start = f"lua (function(...) {' '.join(_INIT.split())} end)({arguments})"
        argv = [needs("nvim"), "--clean", "--embed", "--headless", "-n", "--cmd", start]
        self._nvim = pynvim.attach("child", argv=argv)
        self._nvim.api.set_current_dir(str(root))

    def __enter__(self):
        return self

    def __exit__(self, failure, *details):
        self.keys("<C-\\><C-n>")
        errors = self.eval("v:errmsg")
        with suppress(EOFError):
            self._nvim.quit()
        self._nvim.close()
        assert failure or not errors, errors

    def keys(self, keys):
        self._nvim.input(keys)

    def stop(self):
        """Presses <C-c> as a mapped key. Typed in the middle of a redraw, Neovim can take it for an interrupt."""
        self._nvim.feedkeys("\x03", "t")

    def command(self, line):
        self.keys(f":{line}<CR>")

    def eval(self, expression):
        return self._nvim.eval(expression)

    def lua(self, code, *arguments):
        return self._nvim.exec_lua(code, *arguments)

    @property
    def mode(self):
        return self._nvim.api.get_mode()["mode"]

    @property
    def lenses(self):
        return self.lua(_LENSES)

    @property
    def status(self):
        return self.lua("return require('proofmend').status()")

    @property
    def failures(self):
        """The messages of the diagnostics that mark failing tests."""
        return self.lua("return vim.tbl_map(function(d) return d.message end, vim.diagnostic.get(nil, {severity = 1}))")

    def text(self, path):
        lines = self.lua("return vim.fn.getbufline(vim.fn.fnamemodify(..., ':p'), 1, '$')", path)
        return "".join(f"{line}\n" for line in lines)

    def window(self, name):
        """The bar and the text of one of the plugin's windows in this tab. Empty if it is not there."""
        return self.lua(_WINDOW, name)

    def marks(self, name):
        """The findings that are drawn on one side of the review, each row after its line's number."""
        return self.lua(_MARKS, name)

    def until(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (result := condition()):
            if time.monotonic() > deadline:
                shown = [self.window(name) for name in ("chat", "input", "review", "proposed", "progress")]
                raise AssertionError("\n".join([*shown, *self.lua("return said"), self.eval("execute('messages')")]))
            time.sleep(0.02)
        return result

    def sees(self, name, words):
        """Waits for the words to be in that window, and returns all that is."""
        return self.until(lambda: words in (shown := self.window(name)) and shown)

    def is_told(self, words):
        """Waits for a message with the words. It and those before it are then forgotten."""
        self.until(lambda: self.lua("return table.concat(said):find(..., 1, true)", words))
        return self.lua("repeat _G.last = table.remove(said, 1) until last:find(..., 1, true) return last", words)

    def pick(self, words):
        choices = self.until(lambda: self.mode == "c" and self.lua("return choices"))
        self.lua("choices = nil")
        self.keys(f"{next(number for number, choice in enumerate(choices, 1) if words in choice)}<CR>")

    def confirm(self, keys, question, is_yes):
        """Types keys that lead to a confirmation, and answers that."""
        self.lua("_G.confirms = ...", is_yes)
        self.keys(keys)
        self.is_told(question)

    def until_idle(self):
        self.until(lambda: self.status[:1] in ("", "●") and "stop typing" not in self.status)

    def say(self, words):
        """Types a message in the panel's input, and sends it."""
        self.keys(f"<C-\\><C-n>:Proofmend<CR><C-\\><C-n>A{words}<C-s>")

    def kill_server(self):
        (server,) = self.lua("return vim.api.nvim_get_proc_children(vim.fn.getpid())")
        os.kill(server, signal.SIGKILL)
        self.is_told("started again")
