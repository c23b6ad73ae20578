"""A worker's fork server, and after each fork a handler's process."""

import socket
import sys

from dingbus import logs
from dingbus.workers.handlers import fork_server, runner

logs.configure()
if descriptors := fork_server.serve(socket.socket(fileno=int(sys.argv.pop()))):
    runner.serve(*descriptors)
