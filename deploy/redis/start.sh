#!/bin/sh
# Starts Redis with the durable settings and the two users. Arguments go to redis-server.
set -eu
export LC_ALL=C
here=$(dirname "$0")
. "$here/passwords.sh"

# On standard input, so that `ps` does not list the passwords while the server runs.
exec "$program" - "$@" <<CONFIG
$(cat "$here/redis.conf")
$(fill_in "$here/users.conf")
CONFIG
