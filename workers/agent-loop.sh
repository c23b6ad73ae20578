#!/bin/sh
# Runs an agent that has no hooks, once for each batch of messages, which it gets as its input.
#
#   agent-loop.sh NAME COMMAND [ARGUMENT...]
#
# A run that succeeds has its messages marked read. After one that fails, they come again in ten
# minutes.
set -u
name=$1
shift
loop=$(uname -n)-$$-$(date +%s)
turn=0

while dingbus wait "$name" >/dev/null || [ $? = 75 ]; do
  turn=$((turn + 1))
  notices=$(dingbus next "$name" --invocation "$loop-$turn")
  if [ -z "$notices" ]; then
    sleep 5 # Redis is away, or all that is unread went to a run that failed.
  elif printf '%s\n' "$notices" | "$@"; then
    # No line of a message's own text begins with a bracket.
    printf '%s\n' "$notices" | sed -n 's/^\[end of message \([0-9a-f]*\).*/\1/p' |
      xargs dingbus read >/dev/null
  fi
done
