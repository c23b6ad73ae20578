#!/bin/sh
# Starts one sentinel of a replicated bus. Arguments go to redis-server.
set -eu
here=$(dirname "$0")
. "$here/common.sh"
me=$(own $sentinels)
umask 077

acting_primary() {
  for server in $servers; do
    case $(ask "$server" info replication) in *role:master*) echo "$server" && return ;; esac
  done
}

first_beliefs() {
  primary=$(named_primary 1)
  primary=${primary:-$(acting_primary)}
  primary=${primary:-${servers%% *}}
  echo "sentinel monitor $service ${primary%:*} ${primary#*:} $(($(echo $sentinels | wc -w) / 2 + 1))"
  for server in $servers; do
    [ "$server" = "$primary" ] || echo "sentinel known-replica $service ${server%:*} ${server#*:}"
  done
}

# Sentinel keeps what it has learnt in its configuration. The rest is written anew, so that a
# change of a password or a setting takes effect.
beliefs=$([ ! -e sentinel.conf ] || sed -nE '/^sentinel (monitor|known-|[a-z]+-epoch)/p' sentinel.conf)
cat > sentinel.new <<CONFIG
${beliefs:-$(first_beliefs)}
$(fill_in "$here/sentinel.conf")
$(listen_at "$me")
sentinel announce-ip ${me%:*}
sentinel myid $(printf %040d "$DINGBUS_NUMBER")
CONFIG
sync sentinel.new
mv sentinel.new sentinel.conf
exec "$program" "$PWD/sentinel.conf" --sentinel "$@"
