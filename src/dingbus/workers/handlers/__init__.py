"""The lasting processes in which `--call` handlers run.

    worker ──► fork server ──► one process for each call that is under way
    pool.py    fork_server.py  runner.py

A worker's thread borrows a process from the pool, and talks to it directly (`process.py`).
"""
