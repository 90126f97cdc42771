# A name for the app of nginx.yaml.
apiVersion: skerry/v1
kind: Route
metadata:
  name: nginx
spec:
  hosts: [nginx.localhost]
  backends:
    - {app: nginx, port: http}
