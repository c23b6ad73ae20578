# A worker on another host. README.md in this folder says what goes in .env.
services:
  worker:
    extends: {file: ../deploy/roles.yaml, service: worker}
    build:
      context: ..
      args:
        PYTHON_IMAGE: ${DINGBUS_PYTHON_IMAGE:-python:3.11-slim}
    environment:
      DINGBUS_HOST: ${DINGBUS_HOST_NAME:?set it in .env, see README.md}
      DINGBUS_URL: ${DINGBUS_ADMIN_URL:?set it in .env, see README.md}
      DINGBUS_CLIENT_URL: ${DINGBUS_CLIENT_URL:?set it in .env, see README.md}
    volumes: ["home:/var/lib/dingbus"]

volumes:
  home:
