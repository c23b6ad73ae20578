-- Whether anybody would hear a DING. An agent's hooks keep one JSON record in K.AGENTS:
--   transport     whose sessions they are; those of an earlier transport do not count
--   sessions      by id: active_at, open_until (0: it cannot be woken), waiter (the token of its
--                 waiting hook), process (Codex's, while it is open), staged_at,
--                 turn, offered and shown (that turn's message ids)
--   rung_at       the time of the last DING
--   unanswered    the DING that no hook has seen yet: session, since; from a
--                 waiting hook also waiter and unread
--include queue

local ANSWER_MILLIS = 60000
-- The next waiting hook starts only when the agent takes the DING, which a long tool call delays.
local LONGEST_OPEN_MILLIS = 600000

-- After the clock was set back, a dead session would look open, and newer than a live one.
local function distrust_the_future(to, agent)
  for _, session in pairs(agent.sessions) do
    if session.active_at > now then session.active_at = 0 end
    if has_waiter(to) and session.open_until > now + LONGEST_OPEN_MILLIS then
      session.open_until = now
    end
  end
  if agent.rung_at and agent.rung_at > now then agent.rung_at, agent.unanswered = 0, nil end
end

local function agent_of(to)
  if not to.agent then
    local json = call('HGET', K.AGENTS, to.key)
    spend(json and #json / 128 or 0)
    local stored = json and cjson.decode(json)
    local is_current = stored and (stored.transport or to.transport) == to.transport
    to.agent = is_current and stored or {transport = to.transport, sessions = {}}
    distrust_the_future(to, to.agent)
  end
  return to.agent
end

local function save_agent(to) call('HSET', K.AGENTS, to.key, cjson.encode(agent_of(to))) end

local function is_open(session) return session.open_until > now end

-- The id and record of the session that gets the DINGs: an open one first, then the last used.
local function listener_of(to)
  local best_id, best
  for id, session in pairs(agent_of(to).sessions) do
    local is_better = not best or (is_open(session) and not is_open(best))
      or (is_open(session) == is_open(best) and session.active_at > best.active_at)
    if is_better and session.open_until > 0 then best_id, best = id, session end
  end
  return best_id, best
end

-- Since when an agent with hooks has been away (0: it never came), or nil if it is there.
local function away_since(to)
  local _, session = listener_of(to)
  if not session then return 0 end
  if not is_open(session) then return session.open_until end
  -- Codex has no heartbeat, so its crash shows only as a DING that starts no turn.
  local ding = agent_of(to).unanswered
  if to.codex and ding and not session.turn and now - ding.since > ANSWER_MILLIS then
    return ding.since
  end
end

-- Why a DING would have to wait, as "kind since detail", or nil.
local function warning_about(to)
  if to.status == 'paused' then return 'paused' end
  if worker_warning(to) then return worker_warning(to) end
  local since = to.status == 'active' and has_hooks(to) and not starts_agent(to) and away_since(to)
  if since and is_polled(to.key) then return nil end
  return since and string.format('no_listener %d %s', since, to.transport) or nil
end
