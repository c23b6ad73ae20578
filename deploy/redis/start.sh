#!/bin/sh
# Starts Redis with the durable settings and the two users. Arguments go to redis-server.
set -eu
export LC_ALL=C
here=$(dirname "$0")
admin=${DINGBUS_ADMIN_PASSWORD:-} client=${DINGBUS_CLIENT_PASSWORD:-}

refuse() {
  echo "$1 Make one with: openssl rand -hex 24" >&2
  exit 2
}

# The passwords are written into URLs as they are.
check() {
  case $2 in *[!A-Za-z0-9._~-]*) refuse "$1 may hold only letters, digits and . _ ~ -." ;; esac
  [ ${#2} -ge 16 ] || refuse "$1 must have at least 16 characters."
}

check DINGBUS_ADMIN_PASSWORD "$admin"
check DINGBUS_CLIENT_PASSWORD "$client"
[ "$admin" != "$client" ] || refuse "The client needs a password other than the admin's."

# On standard input, so that `ps` does not list the passwords while the server runs.
exec "$(command -v redis-server || echo valkey-server)" - "$@" <<CONFIG
$(cat "$here/redis.conf")
$(sed -e "s/>ADMIN_PASSWORD />$admin /" -e "s/>CLIENT_PASSWORD />$client /" "$here/users.conf")
CONFIG
