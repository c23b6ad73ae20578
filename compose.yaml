# A whole bus on one machine. Copy .env.example to .env first; docs/deploy.md has the rest.
x-admin: &admin
  DINGBUS_HOST: &host ${DINGBUS_HOST_NAME:-hub}
  DINGBUS_URL: redis://admin:${DINGBUS_ADMIN_PASSWORD:?set it in .env, see .env.example}@redis:6379

x-client-url: &client-url redis://client:${DINGBUS_CLIENT_PASSWORD:?set it in .env, see .env.example}@redis:6379

services:
  redis:
    image: ${DINGBUS_REDIS_IMAGE:-redis:7}
    entrypoint: [sh, /etc/dingbus-redis/start.sh]
    command: [--dir, /data]
    user: "999:999"
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    environment:
      DINGBUS_ADMIN_PASSWORD: ${DINGBUS_ADMIN_PASSWORD}
      DINGBUS_CLIENT_PASSWORD: ${DINGBUS_CLIENT_PASSWORD}
      REDISCLI_AUTH: ${DINGBUS_CLIENT_PASSWORD}
    ports:
      - ${DINGBUS_REDIS_BIND:-127.0.0.1}:${DINGBUS_REDIS_PORT:-6379}:6379
    volumes:
      - ./deploy/redis:/etc/dingbus-redis:ro
      - redis:/data
    healthcheck:
      test: test "$$(redis-cli --user client ping)" = PONG
      interval: 5s
      timeout: 3s
      start_period: 2m

  # Declares what dingbus.toml holds, then exits. The other roles use the image that it builds.
  apply:
    extends: {file: deploy/roles.yaml, service: apply}
    build:
      context: .
      args:
        PYTHON_IMAGE: ${DINGBUS_PYTHON_IMAGE:-python:3.11-slim}
    environment: *admin
    depends_on:
      redis: {condition: service_healthy}

  ingress:
    extends: {file: deploy/roles.yaml, service: ingress}
    environment:
      DINGBUS_HOST: *host
      DINGBUS_URL: *client-url
    volumes: ["ingress:/var/lib/dingbus"]
    depends_on: &declared
      redis: {condition: service_healthy}
      apply: {condition: service_completed_successfully}

  scheduler:
    extends: {file: deploy/roles.yaml, service: scheduler}
    environment: *admin
    volumes: ["scheduler:/var/lib/dingbus"]
    depends_on: *declared

  worker:
    extends: {file: deploy/roles.yaml, service: worker}
    environment:
      <<: *admin
      DINGBUS_CLIENT_URL: *client-url
    volumes: ["worker:/var/lib/dingbus"]
    depends_on: *declared

volumes:
  redis:
  ingress:
  scheduler:
  worker:
