# Alertmanager, pointed at [routes.alerts] of dingbus.toml in this folder.
route:
  receiver: dingbus
  group_by: [alertname]
  group_wait: 30s
  group_interval: 5m
  # A repeat makes no second message, so this can be short: it makes up for a missed request.
  repeat_interval: 1h

receivers:
  - name: dingbus
    webhook_configs:
      - url: http://127.0.0.1:8787/alerts
        send_resolved: true
        http_config:
          authorization:
            # It holds the value of ALERTMANAGER_TOKEN.
            credentials_file: /etc/prometheus/dingbus-token
