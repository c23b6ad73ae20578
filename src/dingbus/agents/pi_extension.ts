// Makes pi a recipient on dingbus. `dingbus connect pi` writes this file, and overwrites any edit.
// It only passes pi's events on to the hook that Claude Code and Codex run too.

import { type ChildProcess, execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

const HOOK = "";

const HOOK_MILLIS = 30_000;
const RESTART_MILLIS = 5_000;
const BUSY_MILLIS = 100;
const UNCLAIMED_MILLIS = 5_000;

type Answer = { decision?: "block"; hookSpecificOutput?: { additionalContext: string } };
type Turn = { id: string; answer: Promise<Answer> };

const isDing = (text: string) => text.startsWith("DING from dingbus");
const pause = (millis: number) => sleep(millis, undefined, { ref: false });

export default function (pi: ExtensionAPI) {
  let session: ExtensionContext | undefined; // Until it shuts down.
  let identity = {};
  let reports: Promise<unknown> = Promise.resolve();
  let waiter: ChildProcess | undefined;
  let listening: Promise<void> | undefined;
  let held: string | undefined; // The latest DING that waits for pi to be idle.
  let prepared: Turn | undefined; // For a DING that is on its way to becoming a prompt.
  let running: Turn | undefined;
  let hasCompleted = false;

  const isBusy = () => Boolean(prepared || running || !session?.isIdle());

  function run(flags: string, event: object, timeout = 0) {
    let child!: ChildProcess;
    const end = new Promise<{ status: unknown; out: string; err: string }>((resolve) => {
      child = execFile("/bin/sh", ["-c", HOOK + flags], { timeout }, (error, out, err) =>
        resolve({ status: error ? error.code : 0, out, err: err.trim() }),
      );
    });
    child.stdin?.on("error", () => {}).end(JSON.stringify({ ...identity, ...event }));
    return { child, end };
  }

  /** One at a time, so that the bus hears of events in their order. It never fails. */
  function report(hook_event_name: string, details = {}): Promise<Answer> {
    const answer = reports.then(async () => {
      if (!existsSync(new URL(import.meta.url))) return {}; // pi outlasts `connect --remove`.
      const { status, out, err } = await run("", { hook_event_name, ...details }, HOOK_MILLIS).end;
      if (status !== 0) session?.ui.notify(`Run \`dingbus connect pi\` again: ${err}`, "warning");
      return JSON.parse(out || "{}");
    });
    return (reports = answer.catch(() => ({})));
  }

  function begin(prompt: string): Turn {
    const id = randomUUID();
    return { id, answer: report("UserPromptSubmit", { turn_id: id, prompt }) };
  }

  function asMessage(answer: Answer, display: boolean) {
    const content = answer.hookSpecificOutput?.additionalContext;
    return content ? { customType: "dingbus", content, display } : undefined;
  }

  async function introduce() {
    const message = asMessage(await report("SessionStart"), false);
    if (session && message) pi.sendMessage(message, { deliverAs: "nextTurn" });
  }

  /** A waiter is also the session's heartbeat, so the next one starts as soon as one has rung. */
  async function keepWaiting(hook_event_name: string) {
    while (session?.hasUI) {
      const { child, end } = run(" --wait", { hook_event_name });
      waiter = child;
      const { status, err } = await end;
      if (status === 0) return;
      const ding = err.split("\n").find(isDing);
      if (ding) void ring(ding);
      else if (session) await pause(RESTART_MILLIS);
      hook_event_name = "Stop";
    }
  }

  function listen(event: string) {
    listening ??= keepWaiting(event)
      .catch(() => {})
      .finally(() => (listening = undefined));
  }

  async function ring(ding: string) {
    held = ding;
    while (session && held === ding && isBusy()) await pause(BUSY_MILLIS);
    if (!session || held !== ding) return;
    held = undefined;
    // As a prompt: a turn that `sendMessage` starts skips the step that builds the system prompt.
    pi.sendUserMessage(ding, { deliverAs: "followUp" });
  }

  /** pi does not tell an extension that it refused a prompt, as it does when not logged in. */
  async function giveBackIfUnclaimed(turn: Turn) {
    await pause(UNCLAIMED_MILLIS);
    if (prepared !== turn) return;
    prepared = undefined;
    if (session) await report("StopFailure");
  }

  pi.on("session_start", async (_, ctx) => {
    session = ctx;
    const session_id = ctx.sessionManager.getSessionId();
    identity = { session_id, cwd: ctx.cwd, one_shot: !ctx.hasUI };
    listen("SessionStart");
    await introduce();
  });

  pi.on("session_compact", introduce);

  // The last moment at which a DING whose mail has been dealt with can be kept from costing a turn.
  pi.on("input", async (event) => {
    if (event.source !== "extension" || !isDing(event.text)) return;
    if (!isBusy()) {
      const turn = (prepared = begin(event.text));
      const isEmpty = (await turn.answer).decision === "block";
      if (!isEmpty && prepared && session?.isIdle()) return void giveBackIfUnclaimed(turn);
      prepared = undefined;
      if (isEmpty) return { action: "handled" };
    }
    void ring(event.text); // Another turn got in first.
    return { action: "handled" };
  });

  pi.on("before_agent_start", async (event) => {
    running = (isDing(event.prompt) && prepared) || begin(event.prompt);
    prepared = undefined;
    return { message: asMessage(await running.answer, true) };
  });

  // One turn of ours may be several of pi's runs: it retries, compacts and follows up.
  pi.on("agent_start", () => void (hasCompleted = false));
  pi.on("agent_before_settle", (event) => void (hasCompleted = event.outcome === "completed"));

  pi.on("agent_settled", async () => {
    const turn = running;
    await report(hasCompleted ? "Stop" : "StopFailure", { turn_id: turn?.id });
    if (running === turn) running = undefined;
    listen("Stop");
  });

  pi.on("session_shutdown", async () => {
    session = undefined;
    if (waiter?.kill()) await listening;
    await report("SessionEnd");
  });
}
