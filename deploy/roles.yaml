# What each role's container is, wherever it runs. compose.yaml and the three role files extend
# these, and add the build, the Redis URL, the host's name and the home volume.
x-container: &container
  image: ${DINGBUS_IMAGE:-dingbus:local}
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than a DING's default time-out, so that the one in hand can finish.
  stop_grace_period: 40s
  volumes:
    - ${DINGBUS_CONFIG:-./config}:/config:ro
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-health: &health
  interval: 10s
  timeout: 6s
  start_period: 30s

# A role touches its file there whenever Redis takes its heartbeat, unless its work is stalled.
x-heartbeats: &heartbeats
  DINGBUS_HEARTBEAT_FOLDER: /tmp

services:
  ingress:
    <<: *container
    command: dingbus serve --bind 0.0.0.0
    environment:
      DINGBUS_WEBHOOK_TOKEN: ${DINGBUS_WEBHOOK_TOKEN:-}
    ports:
      - ${DINGBUS_HTTP_BIND:-127.0.0.1}:${DINGBUS_HTTP_PORT:-8787}:8787
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -Sc
        - |
          from http.client import HTTPConnection
          ingress = HTTPConnection("127.0.0.1", 8787, timeout=5)
          ingress.request("GET", "/-/healthy")
          assert ingress.getresponse().status == 200

  scheduler:
    <<: *container
    command: dingbus scheduler
    environment: *heartbeats
    healthcheck:
      <<: *health
      test: test $$(($$(date +%s) - $$(date -r /tmp/scheduler.heartbeat +%s))) -lt 10

  worker:
    <<: *container
    command: dingbus worker --concurrency ${DINGBUS_CONCURRENCY:-2}
    environment: *heartbeats
    healthcheck:
      <<: *health
      test: test $$(($$(date +%s) - $$(date -r /tmp/worker.heartbeat +%s))) -lt 10

  apply:
    <<: *container
    command: dingbus apply
    restart: "no"
