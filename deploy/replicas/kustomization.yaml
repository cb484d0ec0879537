# Replicas that share the work, with their state in PostgreSQL: kubectl apply --kustomize deploy/replicas
# Build the image with --build-arg 'EXTRAS=[postgres]'.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes]
replicas:
  - {name: monitor, count: 3}
configMapGenerator:
  - {name: monitor, behavior: replace, files: [monitor.yaml]}
patches:
  - target: {kind: StatefulSet, name: monitor}
    patch: |
      - {op: remove, path: /spec/volumeClaimTemplates}
      - {op: test, path: /spec/template/spec/containers/0/volumeMounts/1/name, value: state}
      - {op: remove, path: /spec/template/spec/containers/0/volumeMounts/1}
