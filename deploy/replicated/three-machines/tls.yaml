# Makes the server and the sentinel speak only TLS. See "TLS" in docs/replication.md.
x-tls: &tls
  environment:
    DINGBUS_TLS_FOLDER: /tls
  volumes:
    - ${DINGBUS_TLS_FOLDER:?set it in .env to the folder with redis.crt and redis.key}:/tls:ro

services:
  server: *tls
  sentinel: *tls
