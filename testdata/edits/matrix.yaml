# The built-in kinds that people federate, each with an edit as a JSON merge patch, and what else must then hold.
# `default` names the member's default IngressClass, and `helper` a ServiceAccount that exists.
- object: {apiVersion: v1, kind: ConfigMap, data: {a: "1", b: "2"}}
  edit: {data: {a: "3", b: null}}
- object: {apiVersion: v1, kind: Secret, data: {a: MQ==}}
  edit: {data: {a: Mg==}}
- object: {apiVersion: v1, kind: ServiceAccount, imagePullSecrets: [{name: one}, {name: two}]}
  edit: {imagePullSecrets: [{name: two}]}
- object: {apiVersion: v1, kind: Service, spec: {type: NodePort, ports: [{name: web, port: 80}]}}
  edit: {spec: {type: ClusterIP, ports: [{name: web, port: 81, targetPort: 81, protocol: TCP}]}}
- object: {apiVersion: v1, kind: Endpoints, subsets: [{addresses: [{ip: 192.0.2.1}]}]}
  edit: {subsets: [{addresses: [{ip: 192.0.2.2}]}]}
- object:
    apiVersion: v1
    kind: PersistentVolumeClaim
    spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  edit: {metadata: {annotations: {note: edited}}}
- object:
    apiVersion: v1
    kind: PersistentVolume
    spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1Gi}, hostPath: {path: /data}}
  edit: {spec: {persistentVolumeReclaimPolicy: Delete}}
- object: {apiVersion: v1, kind: Pod, spec: {containers: [{name: app, image: "web:1"}]}}
  edit: {spec: {containers: [{name: app, image: "web:2"}]}}
- object:
    apiVersion: v1
    kind: PodTemplate
    template: &pods
      metadata: {labels: &labels {app: web}}
      spec: {serviceAccountName: helper, containers: [{name: app, image: "web:1", ports: [{containerPort: 80}]}]}
  edit:
    template: &edited
      spec: {serviceAccountName: null, containers: [{name: app, image: "web:2"}]}
- object: {apiVersion: v1, kind: ReplicationController, spec: {template: *pods}}
  edit: {spec: {template: *edited}}
- object: {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, default: {cpu: 100m}}]}}
  edit: {spec: {limits: [{type: Container, default: {cpu: 200m}}]}}
- object: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {count/things.example.com: "1"}}}
  edit: {spec: {hard: {count/things.example.com: "2"}}}
- object: {apiVersion: apps/v1, kind: Deployment, spec: {selector: &selector {matchLabels: *labels}, template: *pods}}
  edit: {spec: {strategy: {type: Recreate}, template: *edited}}
- object: {apiVersion: apps/v1, kind: ReplicaSet, spec: {selector: *selector, template: *pods}}
  edit: {spec: {replicas: 2, template: *edited}}
- object:
    apiVersion: apps/v1
    kind: StatefulSet
    spec: {serviceName: web, selector: *selector, template: *pods, volumeClaimTemplates: [{metadata: {name: data}, spec: *claim}]}
  edit: {spec: {updateStrategy: {type: OnDelete}, template: *edited}}
- object: {apiVersion: apps/v1, kind: DaemonSet, spec: {selector: *selector, template: *pods}}
  edit: {spec: {updateStrategy: {type: OnDelete}, template: *edited}}
- object:
    apiVersion: batch/v1
    kind: Job
    spec: &job {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "job:1"}]}}}
  edit: {spec: {backoffLimit: 2}}
- object: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 0 * * *", jobTemplate: {spec: *job}}}
  edit: {spec: {schedule: "0 1 * * *", concurrencyPolicy: Forbid}}
- object:
    apiVersion: autoscaling/v1
    kind: HorizontalPodAutoscaler
    spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
  edit: {spec: {maxReplicas: 5}}
- object: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {selector: *selector, minAvailable: 1}}
  edit: {spec: {minAvailable: null, maxUnavailable: 1}}
- object:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
  edit: {spec: {defaultBackend: {service: {port: {number: null, name: web}}}}}
  follows: {spec: {ingressClassName: default}}
- object: {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/proxy}}
  edit: {spec: {parameters: {kind: Settings, name: fast}}}
- object: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: *selector}}
  edit: {spec: {egress: [{ports: [{port: 53}]}]}}
  follows: {spec: {policyTypes: [Ingress, Egress]}}
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: &get [{apiGroups: [""], resources: [pods], verbs: [get]}]}
  edit: {rules: &list [{apiGroups: [""], resources: [pods], verbs: [list]}]}
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: *get}
  edit: {rules: *list}
- object:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    roleRef: &view {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
    subjects: [{kind: User, name: one}]
  edit: {subjects: [{kind: User, name: two}]}
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: *view, subjects: [{kind: User, name: one}]}
  edit: {subjects: [{kind: User, name: two}]}
- object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 10, description: first}
  edit: {description: second}
- object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disks, allowVolumeExpansion: false}
  edit: {allowVolumeExpansion: true}
- object: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {requiresRepublish: false}}
  edit: {spec: {requiresRepublish: true}}
- object: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: runc, overhead: {podFixed: {cpu: 10m}}}
  edit: {overhead: {podFixed: {cpu: 20m}}}
- object:
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    webhooks: &hooks
    - {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: x, name: hook}}}
  edit:
    webhooks: &moved
    - {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://hook.invalid"}}
- object: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: *hooks}
  edit: {webhooks: *moved}
