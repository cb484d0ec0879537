# kubectl apply --kustomize deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, service.yaml, servicemonitor.yaml]
images:
  - {name: model-quality-monitor, newName: registry.example.com/model-quality-monitor, newTag: 0.1.0}
configMapGenerator: # its name has a hash, so a change of configuration restarts the pods
  - {name: monitor, files: [monitor.yaml]}
