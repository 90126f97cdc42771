# skerry apply -f examples/logbook/kubernetes --wait
# The same two services as in ../compose.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: logbook-pages}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Mi}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: logbook-httpd-conf}
data:
  httpd.conf: |
    I:log.txt
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: keeper}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: keeper}}
  template:
    metadata: {labels: {app: keeper}}
    spec:
      containers:
        - name: keeper
          image: busybox:1.37
          args: [sh, -c, 'trap exit TERM; while :; do echo "$(date) $ENTRY" >> /book/log.txt; sleep 60 & wait; done']
          env: [{name: ENTRY, value: all is well}]
          volumeMounts: [{name: pages, mountPath: /book}]
      volumes:
        - {name: pages, persistentVolumeClaim: {claimName: logbook-pages}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: busybox:1.37
          args: [sh, -c, 'trap exit TERM; httpd -f -p 80 -h /book -c /etc/httpd.conf & wait']
          ports: [{containerPort: 80, hostPort: 8080}]
          volumeMounts:
            - {name: pages, mountPath: /book, readOnly: true}
            - {name: config, mountPath: /etc/httpd.conf, subPath: httpd.conf}
          readinessProbe:
            httpGet: {path: /log.txt, port: 80}
            periodSeconds: 2
          resources: {limits: {memory: 32Mi}}
      volumes:
        - {name: pages, persistentVolumeClaim: {claimName: logbook-pages}}
        - {name: config, configMap: {name: logbook-httpd-conf}}
