# One of three machines: a server and a sentinel. docs/replication.md says what goes in .env.
x-machine: &machine
  # They tell each other, and every client, the address at which they listen.
  network_mode: host
  environment:
    DINGBUS_NUMBER: ${DINGBUS_NUMBER:?set it in .env, see docs/replication.md}
    DINGBUS_SERVERS: ${DINGBUS_SERVERS:?set it in .env, see docs/replication.md}
    DINGBUS_SENTINELS: ${DINGBUS_SENTINELS:?set it in .env, see docs/replication.md}

services:
  server:
    <<: *machine
    extends: {file: ../nodes.yaml, service: server}
    volumes: ["server:/data"]
  sentinel:
    <<: *machine
    extends: {file: ../nodes.yaml, service: sentinel}
    volumes: ["sentinel:/data"]

volumes:
  server:
  sentinel:
