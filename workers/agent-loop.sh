#!/bin/sh
# Runs an agent that has no hooks, once for each message, which it gets as its input. Copies that
# run side by side share the inbox: whichever is free takes the next message.
#
#   [BATCH=20] agent-loop.sh NAME COMMAND [ARGUMENT...]
#
# BATCH gives each run up to that many messages. A run that succeeds has them marked read. After one
# that fails or is killed, they come again within ten minutes.
set -u
name=$1
shift
loop=$(uname -n)-$$-$(date +%s)
turn=1

while :; do
  invocation=$loop-$turn
  notices=$(dingbus next "$name" --invocation "$invocation" --limit "${BATCH:-1}" --wait 1h)
  status=$?
  case $status in
    0) turn=$((turn + 1)) ;;
    75) sleep 5 && continue ;; # Redis is away. The same invocation gets whatever it had taken.
    *) exit "$status" ;;
  esac
  [ -n "$notices" ] || continue
  # No line of a message's own text begins with a bracket.
  ids=$(printf '%s\n' "$notices" | sed -n 's/^\[end of message \([0-9a-f]*\).*/\1/p')

  # However long the run takes, no other copy gets its messages.
  while sleep 60 && kill -0 $$; do
    echo "$ids" | xargs dingbus extend --invocation "$invocation"
  done >/dev/null 2>&1 &
  renewal=$!
  if printf '%s\n' "$notices" | "$@"; then
    echo "$ids" | xargs dingbus read >/dev/null
  fi
  kill "$renewal"
done
