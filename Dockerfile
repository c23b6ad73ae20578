# Any image with Python 3.11 or newer, its venv module and a shell will do.
ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
COPY requirements/runtime.txt /source/
RUN python3 -m venv --without-pip /opt/dingbus \
 && python3 -m pip --python /opt/dingbus/bin/python install --no-cache-dir --no-deps \
      --requirement /source/runtime.txt
COPY . /source/
RUN python3 -m pip --python /opt/dingbus/bin/python install --no-cache-dir --no-deps /source

FROM ${PYTHON_IMAGE}
ENV PATH=/opt/dingbus/bin:$PATH HOME=/tmp DINGBUS_HOME=/var/lib/dingbus
COPY --from=build /opt/dingbus /opt/dingbus
# The slim images come without bytecode, and the container cannot write any: one run leaves it.
RUN echo 'dingbus:x:10001:10001::/tmp:/bin/sh' >> /etc/passwd \
 && echo 'dingbus:x:10001:' >> /etc/group \
 && install -d -o 10001 -g 10001 -m 700 /var/lib/dingbus \
 && dingbus worker --help > /dev/null
USER 10001:10001
WORKDIR /config
CMD ["dingbus", "worker"]
