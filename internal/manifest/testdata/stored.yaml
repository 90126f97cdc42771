apiVersion: v1
items:
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"v1","kind":"Pod","metadata":{"annotations":{},"name":"lone","namespace":"default"},"spec":{"containers":[{"image":"alpine","name":"run"}]}}
    creationTimestamp: "2026-12-26T10:17:26Z"
    generation: 1
    name: lone
    namespace: default
    resourceVersion: "91"
    uid: 074d1231-f603-40e5-a725-a3bec2f875e8
  spec:
    containers:
    - image: alpine
      imagePullPolicy: Always
      name: run
      resources: {}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-htqrd
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-htqrd
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-26T10:17:26Z"
    finalizers:
    - batch.kubernetes.io/job-tracking
    generateName: once-
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: 161f61d5-d332-465b-8c75-bbb972d65f60
      batch.kubernetes.io/job-name: once
      controller-uid: 161f61d5-d332-465b-8c75-bbb972d65f60
      job-name: once
    name: once-b9562
    namespace: default
    ownerReferences:
    - apiVersion: batch/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: once
      uid: 161f61d5-d332-465b-8c75-bbb972d65f60
    resourceVersion: "92"
    uid: 4e8071d0-2d9a-4e53-9459-142245a03470
  spec:
    containers:
    - image: alpine
      imagePullPolicy: Always
      name: run
      resources: {}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-8pfpc
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: kube-api-access-8pfpc
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-12-26T10:17:26Z"
    generateName: web-fdf84974c-
    generation: 1
    labels:
      app: web
      pod-template-hash: fdf84974c
    name: web-fdf84974c-pgx9l
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: web-fdf84974c
      uid: 8eab710c-474f-4bc6-a8fb-c9928938c9af
    resourceVersion: "87"
    uid: 81bba1cc-1187-4dd3-bc78-801074b263b0
  spec:
    containers:
    - env:
      - name: NODE
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: spec.nodeName
      envFrom:
      - configMapRef:
          name: web
      image: nginx
      imagePullPolicy: Always
      name: web
      ports:
      - containerPort: 80
        protocol: TCP
      readinessProbe:
        failureThreshold: 3
        httpGet:
          path: /
          port: 80
          scheme: HTTP
        periodSeconds: 10
        successThreshold: 1
        timeoutSeconds: 1
      resources:
        requests:
          cpu: 500m
          memory: 107374182400m
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
      - mountPath: /keys
        name: keys
      - mountPath: /var/run/secrets/kubernetes.io/serviceaccount
        name: kube-api-access-mgds5
        readOnly: true
    dnsPolicy: ClusterFirst
    enableServiceLinks: true
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
    volumes:
    - name: keys
      secret:
        defaultMode: 420
        secretName: web
    - name: kube-api-access-mgds5
      projected:
        defaultMode: 420
        sources:
        - serviceAccountToken:
            expirationSeconds: 3607
            path: token
        - configMap:
            items:
            - key: ca.crt
              path: ca.crt
            name: kube-root-ca.crt
        - downwardAPI:
            items:
            - fieldRef:
                apiVersion: v1
                fieldPath: metadata.namespace
              path: namespace
- apiVersion: v1
  kind: Service
  metadata:
    creationTimestamp: "2026-12-26T10:17:21Z"
    labels:
      component: apiserver
      provider: kubernetes
    name: kubernetes
    namespace: default
    resourceVersion: "66"
    uid: c9b143c7-4859-486e-a639-fcc558bb085e
  spec:
    clusterIP: 10.96.0.1
    clusterIPs:
    - 10.96.0.1
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: https
      port: 443
      protocol: TCP
      targetPort: 50309
    sessionAffinity: None
    type: ClusterIP
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"v1","kind":"Service","metadata":{"annotations":{},"name":"web","namespace":"default"},"spec":{"ports":[{"name":"http","port":80}],"selector":{"app":"web"}}}
    creationTimestamp: "2026-12-26T10:17:26Z"
    name: web
    namespace: default
    resourceVersion: "79"
    uid: 4d36251d-c132-46b5-9fe3-1398b2a030ad
  spec:
    clusterIP: 10.96.0.124
    clusterIPs:
    - 10.96.0.124
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: http
      port: 80
      protocol: TCP
      targetPort: 80
    selector:
      app: web
    sessionAffinity: None
    type: ClusterIP
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "1"
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"apps/v1","kind":"Deployment","metadata":{"annotations":{},"name":"web","namespace":"default"},"spec":{"selector":{"matchLabels":{"app":"web"}},"template":{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"env":[{"name":"NODE","valueFrom":{"fieldRef":{"fieldPath":"spec.nodeName"}}}],"envFrom":[{"configMapRef":{"name":"web"}}],"image":"nginx","name":"web","ports":[{"containerPort":80}],"readinessProbe":{"httpGet":{"port":80}},"resources":{"requests":{"cpu":0.5,"memory":"0.1Gi"}},"volumeMounts":[{"mountPath":"/keys","name":"keys"}]}],"volumes":[{"name":"keys","secret":{"secretName":"web"}}]}}}}
    creationTimestamp: "2026-12-26T10:17:26Z"
    generation: 1
    name: web
    namespace: default
    resourceVersion: "102"
    uid: 49999a34-10bd-4b7a-ae55-2bea91fe26b5
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: web
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - env:
          - name: NODE
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: spec.nodeName
          envFrom:
          - configMapRef:
              name: web
          image: nginx
          imagePullPolicy: Always
          name: web
          ports:
          - containerPort: 80
            protocol: TCP
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /
              port: 80
              scheme: HTTP
            periodSeconds: 10
            successThreshold: 1
            timeoutSeconds: 1
          resources:
            requests:
              cpu: 500m
              memory: 107374182400m
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
          volumeMounts:
          - mountPath: /keys
            name: keys
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
        volumes:
        - name: keys
          secret:
            defaultMode: 420
            secretName: web
  status:
    conditions:
    - lastTransitionTime: "2026-12-26T10:17:26Z"
      lastUpdateTime: "2026-12-26T10:17:26Z"
      message: Deployment does not have minimum availability.
      reason: MinimumReplicasUnavailable
      status: "False"
      type: Available
    - lastTransitionTime: "2026-12-26T10:17:26Z"
      lastUpdateTime: "2026-12-26T10:17:26Z"
      message: ReplicaSet "web-fdf84974c" is progressing.
      reason: ReplicaSetUpdated
      status: "True"
      type: Progressing
    observedGeneration: 1
    replicas: 1
    unavailableReplicas: 1
    updatedReplicas: 1
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/desired-replicas: "1"
      deployment.kubernetes.io/max-replicas: "2"
      deployment.kubernetes.io/revision: "1"
    creationTimestamp: "2026-12-26T10:17:26Z"
    generation: 1
    labels:
      app: web
      pod-template-hash: fdf84974c
    name: web-fdf84974c
    namespace: default
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: 49999a34-10bd-4b7a-ae55-2bea91fe26b5
    resourceVersion: "98"
    uid: 8eab710c-474f-4bc6-a8fb-c9928938c9af
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: web
        pod-template-hash: fdf84974c
    template:
      metadata:
        labels:
          app: web
          pod-template-hash: fdf84974c
      spec:
        containers:
        - env:
          - name: NODE
            valueFrom:
              fieldRef:
                apiVersion: v1
                fieldPath: spec.nodeName
          envFrom:
          - configMapRef:
              name: web
          image: nginx
          imagePullPolicy: Always
          name: web
          ports:
          - containerPort: 80
            protocol: TCP
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /
              port: 80
              scheme: HTTP
            periodSeconds: 10
            successThreshold: 1
            timeoutSeconds: 1
          resources:
            requests:
              cpu: 500m
              memory: 107374182400m
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
          volumeMounts:
          - mountPath: /keys
            name: keys
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
        volumes:
        - name: keys
          secret:
            defaultMode: 420
            secretName: web
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"annotations":{},"name":"db","namespace":"default"},"spec":{"selector":{"matchLabels":{"app":"db"}},"template":{"metadata":{"labels":{"app":"db"}},"spec":{"containers":[{"image":"postgres","name":"db","volumeMounts":[{"mountPath":"/data","name":"data"}]}]}},"volumeClaimTemplates":[{"metadata":{"name":"data"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}]}}
    creationTimestamp: "2026-12-26T10:17:26Z"
    generation: 1
    name: db
    namespace: default
    resourceVersion: "97"
    uid: 3dabf1ea-3399-4397-9412-89ac9f14c165
  spec:
    persistentVolumeClaimRetentionPolicy:
      whenDeleted: Retain
      whenScaled: Retain
    podManagementPolicy: OrderedReady
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: db
    serviceName: ""
    template:
      metadata:
        labels:
          app: db
      spec:
        containers:
        - image: postgres
          imagePullPolicy: Always
          name: db
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
          volumeMounts:
          - mountPath: /data
            name: data
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
    updateStrategy:
      rollingUpdate:
        partition: 0
      type: RollingUpdate
    volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes:
        - ReadWriteOnce
        resources:
          requests:
            storage: 1Gi
        volumeMode: Filesystem
      status:
        phase: Pending
- apiVersion: batch/v1
  kind: CronJob
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"batch/v1","kind":"CronJob","metadata":{"annotations":{},"name":"nightly","namespace":"default"},"spec":{"jobTemplate":{"spec":{"template":{"spec":{"containers":[{"image":"alpine","name":"run"}],"restartPolicy":"Never"}}}},"schedule":"0 3 * * *"}}
    creationTimestamp: "2026-12-26T10:17:26Z"
    generation: 1
    name: nightly
    namespace: default
    resourceVersion: "81"
    uid: 57f2e11a-8ca7-4c32-87e6-ca7513012c5e
  spec:
    concurrencyPolicy: Allow
    failedJobsHistoryLimit: 1
    jobTemplate:
      metadata: {}
      spec:
        template:
          metadata: {}
          spec:
            containers:
            - image: alpine
              imagePullPolicy: Always
              name: run
              resources: {}
              terminationMessagePath: /dev/termination-log
              terminationMessagePolicy: File
            dnsPolicy: ClusterFirst
            restartPolicy: Never
            schedulerName: default-scheduler
            securityContext: {}
            terminationGracePeriodSeconds: 30
    schedule: 0 3 * * *
    successfulJobsHistoryLimit: 3
    suspend: false
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"batch/v1","kind":"Job","metadata":{"annotations":{},"name":"once","namespace":"default"},"spec":{"template":{"spec":{"containers":[{"image":"alpine","name":"run"}],"restartPolicy":"Never"}}}}
    creationTimestamp: "2026-12-26T10:17:26Z"
    generation: 1
    labels:
      batch.kubernetes.io/controller-uid: 161f61d5-d332-465b-8c75-bbb972d65f60
      batch.kubernetes.io/job-name: once
      controller-uid: 161f61d5-d332-465b-8c75-bbb972d65f60
      job-name: once
    name: once
    namespace: default
    resourceVersion: "101"
    uid: 161f61d5-d332-465b-8c75-bbb972d65f60
  spec:
    backoffLimit: 6
    completionMode: NonIndexed
    completions: 1
    manualSelector: false
    parallelism: 1
    podReplacementPolicy: TerminatingOrFailed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: 161f61d5-d332-465b-8c75-bbb972d65f60
    suspend: false
    template:
      metadata:
        labels:
          batch.kubernetes.io/controller-uid: 161f61d5-d332-465b-8c75-bbb972d65f60
          batch.kubernetes.io/job-name: once
          controller-uid: 161f61d5-d332-465b-8c75-bbb972d65f60
          job-name: once
      spec:
        containers:
        - image: alpine
          imagePullPolicy: Always
          name: run
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Never
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
- apiVersion: v1
  data:
    ca.crt: ""
  kind: ConfigMap
  metadata:
    annotations:
      kubernetes.io/description: Contains a CA bundle that can be used to verify the
        kube-apiserver when using internal endpoints such as the internal service
        IP or kubernetes.default.svc. No other usage is guaranteed across distributions
        of Kubernetes clusters.
    creationTimestamp: "2026-12-26T10:17:25Z"
    name: kube-root-ca.crt
    namespace: default
    resourceVersion: "67"
    uid: 74f259a7-0b0b-47cd-ae9f-e2384242f9bd
- apiVersion: v1
  data:
    MODE: edge
  kind: ConfigMap
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"v1","data":{"MODE":"edge"},"kind":"ConfigMap","metadata":{"annotations":{},"name":"web","namespace":"default"}}
    creationTimestamp: "2026-12-26T10:17:26Z"
    name: web
    namespace: default
    resourceVersion: "75"
    uid: 14475ad9-1944-4692-b0bb-e5f59d3e1983
- apiVersion: v1
  data:
    password: ZXhhbXBsZQ==
  kind: Secret
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"v1","kind":"Secret","metadata":{"annotations":{},"name":"web","namespace":"default"},"stringData":{"password":"example"}}
    creationTimestamp: "2026-12-26T10:17:26Z"
    name: web
    namespace: default
    resourceVersion: "76"
    uid: 6944c0ab-5dc7-4848-9ad9-0e8241bf40ed
  type: Opaque
kind: List
metadata:
  resourceVersion: ""
