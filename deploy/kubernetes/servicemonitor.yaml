# For the Prometheus Operator. Add the labels that your Prometheus selects by.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: monitor
  labels: {app.kubernetes.io/name: model-quality-monitor}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: model-quality-monitor}
  endpoints:
    - {port: http, path: /metrics, interval: 30s}
