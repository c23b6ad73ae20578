#!/bin/sh
# The main job in a scratch home, with the dingbus and emit that are on PATH.
set -eu
scratch=$(mktemp -d)
unset DINGBUS_URL DINGBUS_AS
export DINGBUS_HOME="$scratch/home"
trap 'dingbus down >/dev/null; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
cd "$scratch"

show() {
  printf '\n$ %s\n' "$1"
  eval "$1"
}

event="echo 'disk 91% full' | emit dev3.janitor --source systemd:dev3-janitor-daily \\
    --event-id 2026-07-31 --subject 'Daily operational check' --json"

show "dingbus recipient add dev3.janitor --exec 'cat >> dings.jsonl'"
show "dingbus up --detach"
show "$event"
show "$event --wait 30s"
show "cat dings.jsonl"
show "dingbus ls dev3.janitor"
id=$(dingbus ls dev3.janitor --json | cut -d '"' -f 4)
show "dingbus read $id"
show "dingbus thread $id"
show "dingbus archive $id"
show "dingbus trace $id"
