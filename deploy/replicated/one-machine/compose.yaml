# A replicated bus to try out and break, all on one machine. See docs/replication.md.
#
# The addresses are fixed, because a sentinel stalls on a name that has gone from Docker's DNS.
x-nodes: &nodes
  DINGBUS_SERVERS: ${DINGBUS_SUBNET:-172.29.77}.11:6379,${DINGBUS_SUBNET:-172.29.77}.12:6379,${DINGBUS_SUBNET:-172.29.77}.13:6379
  DINGBUS_SENTINELS: ${DINGBUS_SUBNET:-172.29.77}.21:26379,${DINGBUS_SUBNET:-172.29.77}.22:26379,${DINGBUS_SUBNET:-172.29.77}.23:26379

x-admin: &admin
  DINGBUS_HOST: &host ${DINGBUS_HOST_NAME:-hub}
  DINGBUS_URL: redis+sentinel://admin:${DINGBUS_ADMIN_PASSWORD}@${DINGBUS_SUBNET:-172.29.77}.21,${DINGBUS_SUBNET:-172.29.77}.22,${DINGBUS_SUBNET:-172.29.77}.23/dingbus

x-client-url: &client-url redis+sentinel://client:${DINGBUS_CLIENT_PASSWORD}@${DINGBUS_SUBNET:-172.29.77}.21,${DINGBUS_SUBNET:-172.29.77}.22,${DINGBUS_SUBNET:-172.29.77}.23/dingbus

services:
  server-1:
    extends: {file: ../nodes.yaml, service: server}
    environment: {<<: *nodes, DINGBUS_NUMBER: 1}
    networks: {default: {ipv4_address: "${DINGBUS_SUBNET:-172.29.77}.11"}}
    volumes: ["server-1:/data"]
  server-2:
    extends: {file: ../nodes.yaml, service: server}
    environment: {<<: *nodes, DINGBUS_NUMBER: 2}
    networks: {default: {ipv4_address: "${DINGBUS_SUBNET:-172.29.77}.12"}}
    volumes: ["server-2:/data"]
  server-3:
    extends: {file: ../nodes.yaml, service: server}
    environment: {<<: *nodes, DINGBUS_NUMBER: 3}
    networks: {default: {ipv4_address: "${DINGBUS_SUBNET:-172.29.77}.13"}}
    volumes: ["server-3:/data"]

  sentinel-1:
    extends: {file: ../nodes.yaml, service: sentinel}
    environment: {<<: *nodes, DINGBUS_NUMBER: 1}
    networks: {default: {ipv4_address: "${DINGBUS_SUBNET:-172.29.77}.21"}}
    volumes: ["sentinel-1:/data"]
  sentinel-2:
    extends: {file: ../nodes.yaml, service: sentinel}
    environment: {<<: *nodes, DINGBUS_NUMBER: 2}
    networks: {default: {ipv4_address: "${DINGBUS_SUBNET:-172.29.77}.22"}}
    volumes: ["sentinel-2:/data"]
  sentinel-3:
    extends: {file: ../nodes.yaml, service: sentinel}
    environment: {<<: *nodes, DINGBUS_NUMBER: 3}
    networks: {default: {ipv4_address: "${DINGBUS_SUBNET:-172.29.77}.23"}}
    volumes: ["sentinel-3:/data"]

  # Declares what dingbus.toml holds, then exits. The other roles use the image that it builds.
  apply:
    extends: {file: ../../roles.yaml, service: apply}
    build:
      context: ../../..
      args:
        PYTHON_IMAGE: ${DINGBUS_PYTHON_IMAGE:-python:3.11-slim}
    # Status 75 says to try again: the servers have yet to find each other.
    command: [sh, -c, "until dingbus apply; do [ $$? = 75 ] || exit 1; sleep 1; done"]
    environment: *admin
    depends_on: [server-1, server-2, server-3, sentinel-1, sentinel-2, sentinel-3]

  ingress:
    extends: {file: ../../roles.yaml, service: ingress}
    environment:
      DINGBUS_HOST: *host
      DINGBUS_URL: *client-url
    volumes: ["ingress:/var/lib/dingbus"]
    depends_on: &declared
      apply: {condition: service_completed_successfully}

  scheduler:
    extends: {file: ../../roles.yaml, service: scheduler}
    environment: *admin
    volumes: ["scheduler:/var/lib/dingbus"]
    depends_on: *declared

  worker:
    extends: {file: ../../roles.yaml, service: worker}
    environment:
      <<: *admin
      DINGBUS_CLIENT_URL: *client-url
    volumes: ["worker:/var/lib/dingbus"]
    depends_on: *declared

networks:
  default:
    ipam:
      config:
        - subnet: ${DINGBUS_SUBNET:-172.29.77}.0/24
          ip_range: ${DINGBUS_SUBNET:-172.29.77}.128/25

volumes:
  server-1:
  server-2:
  server-3:
  sentinel-1:
  sentinel-2:
  sentinel-3:
  ingress:
  scheduler:
  worker:
