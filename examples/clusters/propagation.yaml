# A namespace with a quota and a role in every cluster, and a larger quota where tier is large.
apiVersion: skerry/v1
kind: Propagation
metadata:
  name: shop
spec:
  clusters: {}
  objects:
    - apiVersion: v1
      kind: Namespace
      metadata:
        name: shop
    - apiVersion: v1
      kind: ResourceQuota
      metadata:
        name: limits
        namespace: shop
      spec:
        hard:
          pods: "20"
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata:
        name: support
        namespace: shop
      rules:
        - apiGroups: [""]
          resources: [pods, pods/log]
          verbs: [get, list]
  overrides:
    - clusters:
        matchLabels: {tier: large}
      target: {kind: ResourceQuota, name: limits}
      mergePatch:
        spec:
          hard:
            pods: "200"
    - clusters:
        names: [staging]
      target: {kind: Role}
      jsonPatch:
        - {op: add, path: /rules/0/verbs/-, value: delete}
