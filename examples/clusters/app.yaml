# Six replicas, divided among the sites and every attached cluster that hosts the tenant.
# See docs/cluster-apps.md.
apiVersion: skerry/v1
kind: App
metadata: {name: web}
spec:
  image: nginx:1.27
  replicas: 6
  clusters: {}
  resources: {cpu: 250m, memory: 128Mi}
  ports: [{name: http, containerPort: 80}]
  readinessProbe: {httpGet: {port: http}}
