# skerry apply -f examples/tides/kubernetes --wait
# The board copies a page from the gauge, through the Service tide, and serves it at http://NODE:8081/.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gauge}
spec:
  selector: {matchLabels: {app: gauge}}
  template:
    metadata: {labels: {app: gauge}}
    spec:
      containers:
        - name: gauge
          image: busybox:1.37
          args: [sh, -c, 'trap exit TERM; echo high water > /tmp/index.html; httpd -f -p 8000 -h /tmp & wait']
          ports: [{name: http, containerPort: 8000}]
---
apiVersion: v1
kind: Service
metadata: {name: tide}
spec:
  selector: {app: gauge}
  ports: [{port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gauge}
spec:
  podSelector: {matchLabels: {app: gauge}}
  ingress:
    - from: [{podSelector: {matchLabels: {app: board}}}]
      ports: [{port: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: board}
spec:
  selector: {matchLabels: {app: board}}
  template:
    metadata: {labels: {app: board}}
    spec:
      # Names end at the site, so the board must be in the gauge's.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {labelSelector: {matchLabels: {app: gauge}}, topologyKey: skerry/site}
      containers:
        - name: board
          image: busybox:1.37
          args: [sh, -c, 'trap exit TERM; httpd -p 80 -h /tmp; while :; do timeout 2 wget -q -O /tmp/new http://tide/ && mv /tmp/new /tmp/index.html; sleep 2 & wait; done']
          ports: [{containerPort: 80, hostPort: 8081}]
          readinessProbe:
            exec: {command: [test, -s, /tmp/index.html]}
            periodSeconds: 1
