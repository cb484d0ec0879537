apiVersion: v1
kind: Service
metadata:
  name: monitor # Prometheus's `job`, which the rules expect
  labels: {app.kubernetes.io/name: model-quality-monitor}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a daemon that is behind is the one most worth looking at
  selector: {app.kubernetes.io/name: model-quality-monitor}
  ports:
    - {name: http, port: 9108, targetPort: http}
