#!/bin/sh
# Runs an agent that has no hooks, once for each message, which it gets as its input. Copies that
# run side by side share the inbox: whichever is free takes the next message.
#
#   [BATCH=20] agent-loop.sh NAME COMMAND [ARGUMENT...]
#
# BATCH gives each run up to that many messages. A run that succeeds has them marked read. After one
# that fails or is killed, they come again within ten minutes. SIGTERM lets a run finish.
set -u
if [ $# -lt 2 ]; then
  echo "usage: [BATCH=20] agent-loop.sh NAME COMMAND [ARGUMENT...]" >&2
  exit 2
fi
name=$1
shift
loop=$(uname -n)-$$-$(date +%s)
turn=1
notices=$(mktemp) || exit
helper=

# A `next` that outlived the loop would take a message that nobody works on.
trap '[ -z "$helper" ] || kill "$helper"; rm -f "$notices"' EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# However long the run takes, no other copy gets its messages.
renew() {
  trap 'kill $!; exit' TERM
  while sleep 60 & wait $! && kill -0 $$; do
    dingbus extend --invocation "$invocation" $ids
  done
}

# A subshell, so that the traps wait for both steps.
run() (
  "$@" <"$notices" || exit
  until dingbus read $ids >/dev/null || [ $? != 75 ]; do sleep 5; done
)

while :; do
  invocation=$loop-$turn
  dingbus next "$name" --invocation "$invocation" --limit "${BATCH:-1}" --wait 1m >"$notices" &
  helper=$!
  wait "$helper"
  status=$? helper=
  case $status in
    0) turn=$((turn + 1)) ;;
    75) sleep 5 && continue ;; # Redis is away. The same invocation gets whatever it had taken.
    *) exit "$status" ;;
  esac
  # No line of a message's own text begins with a bracket.
  ids=$(sed -n 's/^\[end of message \([0-9a-f]*\).*/\1/p' "$notices")
  [ -n "$ids" ] || continue

  renew >/dev/null 2>&1 &
  helper=$!
  run "$@"
  kill "$helper"
  helper=
done
