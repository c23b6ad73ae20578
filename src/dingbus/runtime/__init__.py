"""What every role needs: processes, signals, periodic tasks, heartbeats, RQ and HTTP."""
