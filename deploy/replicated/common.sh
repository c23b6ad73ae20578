# What server.sh and sentinel.sh share. Both keep their data in the current folder, and read:
#
#   DINGBUS_SERVERS, DINGBUS_SENTINELS  Every IP:PORT, with commas, in the same order everywhere
#   DINGBUS_NUMBER                      This machine's place in those lists, from 1
#   DINGBUS_TLS_FOLDER                  If set, all speak TLS with its redis.crt and redis.key
export LC_ALL=C
. "$here/../redis/passwords.sh"

service=dingbus
servers=$(echo "${DINGBUS_SERVERS:-}" | tr , ' ')
sentinels=$(echo "${DINGBUS_SENTINELS:-}" | tr , ' ')
tls=${DINGBUS_TLS_FOLDER:-}
cli=$(command -v redis-cli || echo valkey-cli)

stop() {
  echo "$1" >&2
  exit 2
}

for each in ${servers:-none} ${sentinels:-none}; do
  case $each in
    *[!0-9.:]* | :*) stop "Each server and sentinel needs a fixed IPv4 address, and $each is none." ;;
    *:[0-9]*) ;;
    *) stop "Write $each with its port, as $each:PORT." ;;
  esac
done
case ${DINGBUS_NUMBER:-} in [1-9]) ;; *) stop "Set DINGBUS_NUMBER to 1, 2 or 3." ;; esac

# own ADDRESS...
own() {
  [ $# -ge "$DINGBUS_NUMBER" ] || stop "DINGBUS_NUMBER is $DINGBUS_NUMBER, but there are $# machines."
  shift $((DINGBUS_NUMBER - 1))
  echo "$1"
}

# ask ADDRESS COMMAND...: the answer, or nothing.
ask() (
  address=$1
  shift
  [ -z "$tls" ] || set -- --tls --cacert "$tls/redis.crt" "$@"
  REDISCLI_AUTH=$admin timeout 1 "$cli" -h "${address%:*}" -p "${address#*:}" --user admin "$@" \
    2>/dev/null | tr -d '\r'
)

# named_primary FEWEST: the primary of the latest failover, if that many sentinels answer.
named_primary() (
  answers=0 latest=-1
  for sentinel in $sentinels; do
    epoch=$(ask "$sentinel" sentinel master $service | sed -n '/^config-epoch$/{n;p;}')
    [ -n "$epoch" ] || continue
    named=$(ask "$sentinel" sentinel get-master-addr-by-name $service | sed 'N;s/\n/:/')
    [ -n "$named" ] || continue
    answers=$((answers + 1))
    [ "$epoch" -le "$latest" ] || latest=$epoch primary=$named
  done
  [ $answers -lt "$1" ] || echo "$primary"
)

# listen_at ADDRESS: the settings for that.
listen_at() {
  echo "bind ${1%:*}"
  [ -n "$tls" ] || { echo "port ${1#*:}" && return; }
  cat <<CONFIG
port 0
tls-port ${1#*:}
tls-replication yes
tls-auth-clients no
tls-cert-file "$tls/redis.crt"
tls-key-file "$tls/redis.key"
tls-ca-cert-file "$tls/redis.crt"
CONFIG
}
