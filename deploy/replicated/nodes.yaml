# What a server's and a sentinel's containers are. The two compose files add their addresses.
x-node: &node
  image: ${DINGBUS_REDIS_IMAGE:-redis:7}
  user: "999:999"
  init: true
  working_dir: /data
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  environment:
    DINGBUS_ADMIN_PASSWORD: ${DINGBUS_ADMIN_PASSWORD:?set it in .env, see docs/replication.md}
    DINGBUS_CLIENT_PASSWORD: ${DINGBUS_CLIENT_PASSWORD:?set it in .env, see docs/replication.md}
  volumes:
    - ../redis:/etc/dingbus/redis:ro
    - .:/etc/dingbus/replicated:ro
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

services:
  server:
    <<: *node
    entrypoint: [sh, /etc/dingbus/replicated/server.sh]
  sentinel:
    <<: *node
    entrypoint: [sh, /etc/dingbus/replicated/sentinel.sh]
