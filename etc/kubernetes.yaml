# pgtally as a sidecar (Kubernetes 1.29 or later): it starts before the application and stops after it.
# Put in your own two images, and create the secret:
#   kubectl create secret generic shop-database \
#     --from-literal=url=postgres://app@DATABASE_HOST/shop --from-literal=password=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9127"
    spec:
      terminationGracePeriodSeconds: 60 # for the application to stop, and then drain_timeout
      containers:
        - name: application
          image: shop:1.0
          env:
            - {name: PGHOST, value: 127.0.0.1}
            - {name: PGPORT, value: "6432"}
            - {name: PGDATABASE, value: shop}
            - {name: PGUSER, value: app}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: shop-database, key: password}
      initContainers:
        - name: pgtally
          image: pgtally:0.1.0
          restartPolicy: Always
          env:
            - {name: DATABASE_URL_FILE, value: /run/secrets/database/url}
            - {name: PGPASSWORD_FILE, value: /run/secrets/database/password}
            - {name: PGTALLY_LISTEN_ADDR, value: 127.0.0.1}
            # IPv4 and IPv6. On nodes whose kernel has no IPv6 at all, write 0.0.0.0:9127.
            - {name: PGTALLY_HTTP_LISTEN, value: "[::]:9127"}
            - {name: PGTALLY_WORKERS, value: "1"}
            - {name: PGTALLY_DEFAULT_POOL_SIZE, value: "5"}
            - {name: PGTALLY_LOG_FORMAT, value: json}
          ports:
            - {name: metrics, containerPort: 9127}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: database, mountPath: /run/secrets/database, readOnly: true}
      volumes:
        - name: database
          secret: {secretName: shop-database}
