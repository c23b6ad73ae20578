# For the start scripts: it checks the two passwords, and `fill_in FILE` puts them in.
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

fill_in() { sed -e "s/ADMIN_PASSWORD/$admin/" -e "s/CLIENT_PASSWORD/$client/" "$1"; }

program=$(command -v redis-server || echo valkey-server)
