apiVersion: 1
providers:
  - name: model-quality-monitor
    type: file
    folder: Model quality
    options:
      path: /etc/grafana/dashboards
