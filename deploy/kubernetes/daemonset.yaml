apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: profilerd
spec:
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7460"
        prometheus.io/path: /metrics
    spec:
      serviceAccountName: profilerd
      hostPID: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
      tolerations:
        - operator: Exists
      containers:
        - name: profilerd
          image: profilerd
          args: [run, --config=/etc/profilerd/profilerd.toml]
          env:
            - name: PROFILERD_KUBERNETES_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: PROFILERD_TOKEN
              valueFrom:
                secretKeyRef:
                  name: profilerd-token
                  key: token
                  optional: true
          ports:
            - name: http
              containerPort: 7460
          securityContext:
            # Kubernetes gives added capabilities only to user 0.
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG]
            seccompProfile:
              type: RuntimeDefault
            # The default profiles keep a container from other processes' files, whatever its capabilities.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          # There is no CPU limit: a throttled profiler loses samples just when the node is busiest.
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 1Gi}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/profilerd, readOnly: true}
            - {name: data, mountPath: /var/lib/profilerd}
      volumes:
        - name: config
          configMap:
            name: profilerd
        # History outlives the pod, and so a rollout.
        - name: data
          hostPath:
            path: /var/lib/profilerd-daemonset
            type: DirectoryOrCreate
