# An admin's repository, for tenants, clusters, Propagations and the Rego policy.
# Its tenant is one that has no deployers, as they could read its Secret.
apiVersion: skerry/v1
kind: GitSource
metadata:
  name: fleet
  namespace: ops
spec:
  url: git@git.example.com:ops/fleet.git
  ref: main
  secretRef: {name: fleet-git}
  scope: fleet
  path: manifests
  policyPath: policy
  prune: true
  pruneLimit: 10
  correctDrift: true
