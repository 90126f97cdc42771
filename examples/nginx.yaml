# One nginx in every site. It needs Docker nodes that can reach a registry.
apiVersion: skerry/v1
kind: App
metadata:
  name: nginx
spec:
  image: nginx:1.27-alpine
  perSite: 1
  resources: {cpu: 100m, memory: 64Mi}
  ports:
    - {name: http, containerPort: 80}
