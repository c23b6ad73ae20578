"""What the command line, `Bus`, MCP, the HTTP API and the dashboard can do, each written once.

An operation checks its arguments and composes the store's steps, so any driver can run it. One
that looks at an inbox first takes a step of the sweep, so that the inbox works with no worker.
"""
