# Example rules for the /metrics of `dingbus web`. Every host serves the same figures, so the
# rules take the maximum over instances: scraping two hosts raises each alert once.
groups:
  - name: dingbus
    rules:
      - alert: DingbusDown
        expr: absent(dingbus_up == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No dashboard can read the bus. Check Redis, and `dingbus web`.

      - alert: DingbusWorkerMissing
        expr: max by (host) (dingbus_worker_missing) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }} needs a worker. Run `dingbus up --detach` there."

      - alert: DingbusMailStranded
        expr: max by (recipient) (dingbus_oldest_waiting_seconds > dingbus_alert_after_seconds)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.recipient }} has had mail waiting for {{ $value | humanizeDuration }}."

      - alert: DingbusDingFailed
        expr: max by (recipient) (dingbus_failed_messages) > 0
        labels: {severity: warning}
        annotations:
          summary: "DINGs to {{ $labels.recipient }} failed. See `dingbus doctor`."

      - alert: DingbusSourceStuck
        expr: max by (source) (dingbus_source_state{state=~"late|blocked|parked"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.source }} makes no events. See `dingbus doctor`."

      - alert: DingbusExpectationOverdue
        expr: max by (expectation) (dingbus_expectation_state{state="overdue"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.expectation }} is overdue. `dingbus expect ls` says where it stopped."

      - alert: DingbusBacklogStuck
        expr: max by (host, kind) (dingbus_backlog) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} holds {{ $value }} {{ $labels.kind }} on disk. See `dingbus doctor`."

      - alert: DingbusNotRedundant
        expr: max by (check) (dingbus_faults{check=~"replicas|sentinels"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The bus may not survive the loss of another machine. See `dingbus doctor`.

      - alert: DingbusOutOfRoom
        expr: max by (check) (dingbus_faults{check=~"memory|room"}) > 0
        labels: {severity: critical}
        annotations:
          summary: Redis is nearly full, or an inbox is full. See `dingbus doctor`.
