---One server for each project: starting it, shaking hands, asking it things, and starting it again.
local buffers = require("proofmend.buffers")
local config = require("proofmend.config")
local lenses = require("proofmend.lenses")
local message = require("proofmend.ui.message")
local project = require("proofmend.project")
local protocol = require("proofmend.protocol")

local MOST_RESTARTS, WITHIN_SECONDS = 3, 300
local SIGTERM = 15

local M = {}

---@class proofmend.Listener
---@field event fun(root: string, conversation: string, event: proofmend.Event)
---@field command fun(root: string, name: string, argument: proofmend.Argument) from a code action or a lens
---@field document fun(root: string, path: string)
---@field ready fun(root: string) the server has shaken hands
---@field lost fun(root: string)
---@field restarted fun(root: string)

---@type proofmend.Listener
M.listener = nil

---@class proofmend.Server
---@field id integer its client's
---@field version? string known once it has shaken hands
---@field waiting fun(client?: vim.lsp.Client)[] for the handshake; they get no client if it fails
---@field crashes integer[] when those before it crashed

---@type table<string, proofmend.Server>
M.running = {}

---@type table<string, true> the projects whose server could not be kept up, and now starts only on a command
local given_up = {}

---@return string? advice none if the server's program is there
function M.missing()
  local program = config.get().cmd[1] or ""
  if vim.fn.executable(program) == 0 then
    local here = debug.getinfo(1, "S").source:sub(2)
    local clone = vim.fs.root(here, "pyproject.toml")
    local advice = "The server `%s` was not found. Install it with `uv tool install %s`, or set `vim.g.proofmend.cmd`."
    return advice:format(program, clone and vim.fn.fnamemodify(clone, ":~") or "PATH/TO/CLONE")
  end
end

---@param server proofmend.Server
---@param client? vim.lsp.Client
local function release(server, client)
  local waiting = server.waiting
  server.waiting = {}
  for _, go_on in ipairs(waiting) do
    go_on(client)
  end
end

---@param root string
---@param client vim.lsp.Client
local function shake_hands(root, client)
  if not (M.running[root] and M.running[root].id == client.id) then -- `:lsp restart` has started it
    M.running[root] = { id = client.id, waiting = {}, crashes = {} }
  end
  local server = M.running[root]
  for _, name in ipairs(client.server_capabilities.executeCommandProvider.commands) do
    client.commands[name] = function(command)
      local argument = protocol.without_nulls(command.arguments[1]) --[[@as proofmend.Argument]]
      M.listener.command(root, (name:gsub("^proofmend%.", "")), argument)
    end
  end
  ---@diagnostic disable-next-line: param-type-mismatch
  client:request("proofmend/handshake", { protocol = protocol.VERSION }, function(failure, handshake)
    if failure then
      message.error(failure.message)
      given_up[root] = true
      client:stop()
    else
      server.version = handshake.version
      release(server, client)
      M.listener.ready(root)
    end
  end)
end

local start

---@param root string
---@param id integer
---@param is_deliberate boolean
local function on_exit(root, id, is_deliberate)
  local server = M.running[root]
  if not server or server.id ~= id or vim.v.exiting ~= vim.NIL then
    return
  end
  M.running[root] = nil
  release(server, nil)
  M.listener.lost(root)
  if is_deliberate then
    return
  end
  local crashes = vim.tbl_filter(function(time)
    return os.time() - time < WITHIN_SECONDS
  end, server.crashes)
  if server.version and #crashes < MOST_RESTARTS then
    message.warn("The server stopped, and is being started again.")
    start(root, { os.time(), unpack(crashes) })
    M.listener.restarted(root)
  else
    given_up[root] = true
    local what = server.version and "keeps stopping" or "could not start"
    message.error(("The server %s. See `:checkhealth proofmend`."):format(what))
  end
end

---@param root string
---@return table<string, lsp.Handler>
local function handlers(root)
  return {
    ["proofmend/event"] = function(_, params)
      M.listener.event(root, params.conversation, protocol.without_nulls(params.event))
    end,
    ["proofmend/save"] = function(_, params)
      buffers.save(params.uris)
      return vim.NIL
    end,
    ["workspace/applyEdit"] = function(_, params, context)
      return buffers.apply(assert(vim.lsp.get_client_by_id(context.client_id)), params.edit)
    end,
    ["workspace/configuration"] = function()
      return { config.get().settings }
    end,
    ["workspace/codeLens/refresh"] = lenses.on_refresh,
    ["window/showMessage"] = function(_, params)
      local tell = ({ message.error, message.warn })[params.type] or message.info
      tell(params.message)
    end,
    ["window/showDocument"] = function(_, params)
      if params.external then
        return { success = vim.ui.open(params.uri) ~= nil }
      end
      M.listener.document(root, vim.uri_to_fname(params.uri))
      return { success = true }
    end,
  }
end

---@param root string
---@param crashes? integer[]
---@return proofmend.Server?
function start(root, crashes)
  local options, problems = config.get()
  local missing = M.missing()
  if missing then
    message.error(missing)
  elseif problems[1] then
    message.warn(table.concat(problems, " "))
  end
  local id = not missing
    and vim.lsp.start({
      name = "proofmend",
      cmd = options.cmd,
      root_dir = root,
      capabilities = { workspace = { codeLens = { refreshSupport = true } } },
      handlers = handlers(root),
      on_init = function(client)
        shake_hands(root, client)
      end,
      on_attach = lenses.show,
      on_exit = vim.schedule_wrap(function(code, signal, client_id)
        on_exit(root, client_id, signal == SIGTERM or code == 128 + SIGTERM or (code == 0 and signal == 0))
      end),
    }, {
      attach = false,
      reuse_client = function()
        return false
      end,
    })
  given_up[root] = not id or nil
  if id then
    M.running[root] = { id = id, waiting = {}, crashes = crashes or {} }
    for _, buf in ipairs(buffers.loaded_in(root)) do
      if vim.bo[buf].filetype == "python" and project.of_buffer(buf) == root then
        vim.lsp.buf_attach_client(buf, id)
      end
    end
  end
  return M.running[root]
end

---@param root string
---@param buf integer
---@param may_start boolean
function M.attach(root, buf, may_start)
  local server = M.running[root] or (may_start and not given_up[root] and start(root))
  if server then
    vim.lsp.buf_attach_client(buf, server.id)
  end
end

---@param root string
function M.restart(root)
  local server = M.running[root]
  local client = server and vim.lsp.get_client_by_id(server.id)
  if client then
    on_exit(root, client.id, true)
    client:stop()
  end
  if start(root) then
    M.listener.restarted(root)
  end
end

---Send a request, after starting the server if need be and telling it of all unsaved text. A failure is shown.
---@param root string
---@param method string
---@param params table
---@param on_result? fun(result: any)
---@param on_failure? fun()
---@param is_quiet? boolean the user has not asked for it, so a failure is not shown
function M.request(root, method, params, on_result, on_failure, is_quiet)
  on_result, on_failure = on_result or function() end, on_failure or function() end

  ---@param client? vim.lsp.Client
  local function send(client)
    if not client then
      return on_failure()
    end
    buffers.reload(root)
    buffers.attach_unsaved(client)
    ---@diagnostic disable-next-line: param-type-mismatch
    local is_sent = client:request(method, params, function(failure, result)
      if failure then
        if not is_quiet then
          message.error(failure.message)
        end
        on_failure()
      else
        on_result(protocol.without_nulls(result))
      end
    end)
    if not is_sent then
      on_failure()
    end
  end

  local server = M.running[root] or start(root)
  if server and not server.version then
    table.insert(server.waiting, send)
  else
    send(server and vim.lsp.get_client_by_id(server.id))
  end
end

---Send a command. What comes of it arrives as events.
---@param root string
---@param name string without `proofmend.`
---@param argument? proofmend.Argument
---@param on_outcome? fun(outcome: { error?: table })
function M.execute(root, name, argument, on_outcome)
  local arguments = { vim.tbl_extend("keep", argument or {}, { uri = vim.uri_from_fname(root) }) }
  M.request(root, "workspace/executeCommand", { command = "proofmend." .. name, arguments = arguments }, on_outcome)
end

return M
