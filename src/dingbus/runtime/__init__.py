"""What every role needs: processes, signals, periodic tasks, RQ and HTTP."""
