#!/bin/sh
# Starts one server of a replicated bus, in the role that the sentinels give it. Arguments go to
# redis-server.
#
# Replicas copy their primary, even an empty one. So a server with an empty disk starts as the
# primary only if every other is empty too, and as a replica it cannot be promoted until it is full.
set -eu
here=$(dirname "$0")
. "$here/common.sh"
me=$(own $servers)

# Redis makes its folder at once, so this mark outlasts a start that got no further.
[ -d appendonlydir ] || touch empty

others_are_empty() {
  for other in $servers; do
    [ "$other" != "$me" ] || continue
    case $(ask "$other" info persistence keyspace) in
      *keys=* | *loading:1*) return 1 ;;
      *loading:0*) ;;
      *) return 1 ;;
    esac
  done
}

wait_for() {
  [ "$1" = "${awaited:-}" ] || echo "Waiting for $1."
  awaited=$1
  sleep 0.2
}

trap 'exit 0' TERM INT
while :; do
  primary=$(named_primary $(($(echo $sentinels | wc -w) / 2 + 1)))
  if [ -z "$primary" ]; then
    wait_for "a majority of the sentinels at $sentinels"
  elif [ "$primary" = "$me" ] && [ -e empty ] && ! others_are_empty; then
    wait_for "another primary, or else for all servers to show that they are as empty as this one"
  else
    break
  fi
done

is_full() {
  case $(ask "$me" info persistence replication) in
    *aof_rewrite_in_progress:1* | *aof_rewrite_scheduled:1*) return 1 ;;
    *master_link_status:up*) ;;
    *) return 1 ;;
  esac
}

role="replicaof ${primary%:*} ${primary#*:}"
if [ "$primary" = "$me" ]; then
  role=
  rm -f empty
elif [ -e empty ]; then
  set -- --replica-priority 0 "$@"
  (
    until is_full && [ "$(ask "$me" config set replica-priority 100)" = OK ]; do
      kill -0 $$ 2>/dev/null || exit
      sleep 0.2
    done
    rm empty
  ) &
fi

# The users are a single bus's, and the client may also wait for the replicas.
exec "$program" - "$@" <<CONFIG
$(cat "$here/../redis/redis.conf")
$(fill_in "$here/../redis/users.conf" | sed '/^user client /s/$/ +wait +publish \&dingbus:barrier/')
$(fill_in "$here/server.conf")
$(listen_at "$me")
replica-announce-ip ${me%:*}
$role
CONFIG
