# One Redis with its data on a volume. Leave this file out if you have a Redis already.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rqprio-redis
spec:
  serviceName: rqprio-redis
  selector:
    matchLabels: { app.kubernetes.io/name: rqprio-redis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: rqprio-redis }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:8
          command:
            [redis-server, --appendonly, "yes", --maxmemory, 1gb, --maxmemory-policy, noeviction,
             --requirepass, "$(REDISCLI_AUTH)"]
          env:
            - name: REDISCLI_AUTH
              valueFrom: { secretKeyRef: { name: rqprio, key: password } }
          ports:
            - { name: redis, containerPort: 6379 }
          # Not a PING, which fails for as long as the append-only file is loading.
          livenessProbe:
            tcpSocket: { port: redis }
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            periodSeconds: 5
          resources: # Twice maxmemory: rewriting the append-only file forks the server.
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: rqprio-redis
spec:
  selector: { app.kubernetes.io/name: rqprio-redis }
  ports:
    - { name: redis, port: 6379 }
