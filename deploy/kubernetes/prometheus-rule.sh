#!/bin/sh
# The alert rules as a PrometheusRule: deploy/kubernetes/prometheus-rule.sh | kubectl apply --filename -
set -eu
cat <<HEAD
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: monitor
  labels: {app.kubernetes.io/name: model-quality-monitor}
spec:
HEAD
sed 's/^/  /' "$(dirname "$0")/../prometheus/rules.yml"
