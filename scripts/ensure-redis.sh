#!/bin/sh
# Installs redis-server unless one is on PATH. With conda it goes into .tools, in this checkout.
set -eu
has() { command -v "$1" >/dev/null 2>&1; }

if has redis-server || has valkey-server; then exit 0; fi

for conda in micromamba mamba conda; do
  if has "$conda" &&
    "$conda" create --yes --quiet --prefix "$PWD/.tools" --override-channels \
      --channel conda-forge 'redis-server>=7'; then
    exit 0
  fi
done
if has brew && brew install redis; then exit 0; fi
if has apt-get; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  if $as_root apt-get update -qq && $as_root apt-get install -y -qq redis-server; then exit 0; fi
fi

echo "dingbus needs Redis 7.0 or newer, or Valkey. Install redis-server with your system's" >&2
echo "package manager (see https://redis.io/downloads), put it on PATH, and run make again." >&2
exit 1
