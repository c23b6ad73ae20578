# Adds a TLS port to compose.yaml's Redis, for other hosts. See "TLS" in docs/deploy.md.
services:
  redis:
    command: >-
      --dir /data --tls-port 6380 --tls-auth-clients no
      --tls-cert-file /tls/redis.crt --tls-key-file /tls/redis.key
    ports:
      - ${DINGBUS_TLS_BIND:-127.0.0.1}:${DINGBUS_TLS_PORT:-6380}:6380
    volumes:
      - ${DINGBUS_TLS_FOLDER:?set it in .env to the folder with redis.crt and redis.key}:/tls:ro
