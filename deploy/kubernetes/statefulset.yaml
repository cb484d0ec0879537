apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: monitor
  labels: {app.kubernetes.io/name: model-quality-monitor}
spec:
  serviceName: monitor
  replicas: 1 # with 2, each has its own state and they serve the same readings
  podManagementPolicy: Parallel # a pod is not ready until it has caught up, which must hold up no other
  selector:
    matchLabels: {app.kubernetes.io/name: model-quality-monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: model-quality-monitor}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: model-quality-monitor}
      containers:
        - name: monitor
          image: model-quality-monitor
          args: [run, --log-format, json]
          envFrom:
            - secretRef: {name: monitor, optional: true}
          ports:
            - {name: http, containerPort: 9108}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe: # a model that is paused or behind must not take the others out of service
            httpGet: {path: "/readyz?models=any", port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/monitor, readOnly: true}
            - {name: state, mountPath: /var/lib/monitor}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: configuration, configMap: {name: monitor}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
