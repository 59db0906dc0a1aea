# Every field of every kind. A unit test checks that the wire types have no others, and a cluster test that a host keeps them all.
apiVersion: core.kubefed.io/v1beta1
kind: KubeFedCluster
metadata: {name: full}
spec:
  apiEndpoint: https://member.example:6443/k8s/clusters/x
  caBundle: cm9vdHM=
  secretRef: {name: full-token}
  disabledTLSValidations: [SubjectName, ValidityPeriod]
  proxyURL: socks5://proxy.example:1080
status:
  conditions:
  - {type: Ready, status: "True", reason: ClusterReady, message: ok, lastProbeTime: &time "2026-01-02T03:04:05Z", lastTransitionTime: *time}
  kubernetesVersion: v1.34.3
  zones: [us-a]
  region: us
  lostSince: *time
  silentSince: *time
  credentials: {kind: Token, issuedAt: *time, expiresAt: *time}
---
apiVersion: core.kubefed.io/v1beta1
kind: KubeFedConfig
metadata: {name: full}
spec:
  scope: Namespaced
  controllerDuration: {availableDelay: 1s, unavailableDelay: 2s, cacheSyncTimeout: 1m30s}
  leaderElect: {leaseDuration: 6s, renewDeadline: 4s, retryPeriod: 1.5s, resourceLock: endpoints}
  featureGates:
  - {name: CrossClusterServiceDiscovery, configuration: Enabled}
  - {name: FederatedIngress, configuration: Disabled}
  clusterHealthCheck: {period: 7s, timeout: 2s, failureThreshold: 4, successThreshold: 2}
  syncController: {maxConcurrentReconciles: 5, adoptResources: Disabled}
  statusController: {maxConcurrentReconciles: 6}
  deletionGuard: {threshold: 3, delay: 5m, confirm: true}
---
apiVersion: core.kubefed.io/v1beta1
kind: FederatedTypeConfig
metadata: {name: widgets.example.com}
spec:
  targetType: {group: example.com, version: v1, kind: Widget, pluralName: widgets, scope: Namespaced}
  federatedType: {group: types.kubefed.io, version: v1beta1, kind: FederatedWidget, pluralName: federatedwidgets, scope: Namespaced}
  statusType: {group: types.kubefed.io, version: v1beta1, kind: WidgetStatus, pluralName: widgetstatuses, scope: Namespaced}
  propagation: Enabled
  statusCollection: Enabled
  health: {ready: "status.phase == 'Up'", failed: "status.phase == 'Down'"}
status: {observedGeneration: 1, propagationController: Running, statusController: NotRunning}
---
apiVersion: core.kubefed.io/v1alpha1
kind: PropagatedVersion
metadata: {name: full}
status:
  templateVersion: a5b8
  overridesVersion: "2979"
  clusterVersions: [{clusterName: a, version: "gen:1", uid: u, digest: d}]
---
apiVersion: core.kubefed.io/v1alpha1
kind: FederatedServiceStatus
metadata: {name: full}
clusterStatus:
- {clusterName: a, status: {}}
- clusterName: b
  status:
    conditions: [{type: Up, status: "True", reason: Up, message: up, observedGeneration: 1, lastTransitionTime: "2026-01-02T03:04:05Z"}]
    loadBalancer: {ingress: [{ip: 192.0.2.1, hostname: lb.example, ipMode: VIP, ports: [{port: 80, protocol: UDP, error: Busy}]}]}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata: {name: full}
spec:
  template: {metadata: {annotations: {a: b}}, spec: {anything: [1, null]}}
  placement:
    clusters: [{name: a}]
    clusterSelector: {matchLabels: {region: us}, matchExpressions: [{key: tier, operator: In, values: [edge]}]}
  overrides: [{clusterName: a, clusterOverrides: [{op: add, path: /spec/x, value: {deep: [true]}}]}]
  variants:
  - for:
      clusters: [{name: a}]
      clusterSelector: {matchLabels: {region: us}, matchExpressions: [{key: tier, operator: In, values: [edge]}]}
    renderedFor: [a]
    occasion: Upgrade
    absent: true
    patches: [{op: add, path: /spec/x, value: {deep: [true]}}]
  retainReplicas: true
status:
  observedGeneration: 1
  conditions:
  - {type: Propagation, status: "False", reason: CheckClusters, message: why, lastUpdateTime: &time "2026-01-02T03:04:05Z", lastTransitionTime: *time}
  clusters:
  - {name: a, status: UpdateFailed, message: why, finished: d, failure: why, neededBy: [deployments.apps], remoteStatus: {replicas: 1}}
  - {name: b, arriving: true, withoutData: true, delayedSince: *time, revision: 2, inUse: true, down: true, failedOver: true}
  placementDigest: p
  data: {members: [a], waiting: [b], leftBehind: [c], failedOverFrom: [c], home: One, lastMove: m}
  installs: {a: {run: 1767225600000, isOpen: true}}
  selector: app=web
  rollout: RolloutPolicy/shop
  handled: {kubefed.io/asked-at: *time}
  replicas: 4
  readyReplicas: 3
  updatedReplicas: 2
  availableReplicas: 1
  scheduling:
    policy: PropagatedPolicy/full
    clusters: [{name: a, replicas: 2, target: 1, leaving: true, arriving: true}]
    reason: Moving
    message: why
    basis: b
    placement: p
    dependencies: true
---
apiVersion: scheduling.kubefed.io/v1alpha1
kind: ReplicaSchedulingPreference
metadata: {name: full}
spec:
  targetKind: FederatedDeployment
  targetName: web
  totalReplicas: 9
  rebalance: true
  intersectWithClusterSelector: true
  clusters: {"*": {weight: 1, minReplicas: 2, maxReplicas: 3}}
status:
  observedGeneration: 1
  conditions: [{type: Ready, status: "False", reason: Missing, message: why, lastTransitionTime: "2026-01-02T03:04:05Z"}]
  clusters: [{name: a, replicas: 2, target: 1, leaving: true, arriving: true}]
  warnings: [careful]
---
apiVersion: policy.kubefed.io/v1alpha1
kind: ClusterPropagatedPolicy
metadata: {name: full}
spec:
  resourceSelectors: [{kind: FederatedDeployment, namespace: shop, name: web, labelSelector: {matchLabels: {a: b}}}]
  priority: -1
  placement:
    clusters: [{name: a}]
    clusterSelector: {matchExpressions: [{key: tier, operator: Exists}]}
    maxClusters: 2
  distribution:
    strategy: WeightedDistribution
    clusters: {us: {weight: 2, minReplicas: 1, maxReplicas: 9}}
    rebalance: true
    scheduler: full
  failover: {tolerationSeconds: 30, withoutData: true}
  propagateDependencies: true
status:
  observedGeneration: 1
  matched: 2
  conditions: [{type: Ready, status: "True", reason: Matched, message: why, lastTransitionTime: "2026-01-02T03:04:05Z"}]
---
apiVersion: policy.kubefed.io/v1alpha1
kind: OverridePolicy
metadata: {name: full}
spec:
  resourceSelectors: [{kind: FederatedDeployment, namespace: shop, name: web, labelSelector: {}}]
  priority: 1
  rules:
  - targetClusters: {clusters: [{name: a}], clusterSelector: {matchLabels: {region: cn}}}
    images: [{containers: [app], registry: registry.example.cn, repository: web, tag: "2"}]
    env:
    - {containers: [app], name: REGION, value: cn}
    - {containers: [app], name: KEY, valueFrom: {secretKeyRef: {name: keys, key: cn}}}
    - {containers: [app], name: DEBUG, remove: true}
    replicas: 2
    patches: [{op: add, path: /metadata/labels/tier, value: edge}]
status: {observedGeneration: 1, matched: 2, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: core.kubefed.io/v1alpha1
kind: DataRecord
metadata: {name: full}
spec:
  workload: {kind: statefulsets.apps, namespace: shop, name: db}
  claims: {named: [uploads], prefixes: [data-db-]}
  home: EachMember
  locations: [{id: x, generation: 2, member: b, copies: [a], starting: true, withoutData: true, failedOverFrom: [a], idle: true, replicas: 2, handedOverBy: m}]
  hookRuns: [{member: b, claim: one, id: x, generation: 2, digest: d}]
---
apiVersion: policy.kubefed.io/v1alpha1
kind: Scheduler
metadata: {name: full}
spec: {url: "https://scheduler.example/divide", caBundle: cm9vdHM=, timeout: 5s}
---
apiVersion: policy.kubefed.io/v1alpha1
kind: Provider
metadata: {name: full}
spec: {type: Prometheus, url: "https://prometheus.example", secretRef: {name: metrics}, namespaces: [shop], caBundle: cm9vdHM=, timeout: 5s}
---
apiVersion: policy.kubefed.io/v1alpha1
kind: Move
metadata: {name: full}
spec:
  objects: [&db {kind: statefulsets.apps, namespace: shop, name: db}]
  from: a
  to: b
  keepPlacement: true
  data: Carry
  standby: {policy: shop, consistency: Hold, command: [hold], container: db}
  storageClasses: {gp3: standard}
  mover: {image: example.com/mover, asRoot: true, runAs: "70:70", noOwners: true, exclude: [.snapshot]}
  timeoutSeconds: 60
  consent: &consent
    read: [{namespace: shop, name: data-db-0, uid: one, generation: 2}]
    overwrite: [&old {namespace: shop, name: data-db-1, uid: two, generation: 1}]
    copies: [earlier]
  abort: true
status:
  observedGeneration: 2
  phase: Returning
  since: "2024-01-01T00:00:00Z"
  from: a
  workloads: [*db]
  others: [{kind: configmaps, namespace: shop, name: settings}]
  plan:
    from: a
    to: b
    workloads: [FederatedStatefulSet shop/db]
    leftOut: [FederatedStatefulSet shop/cache]
    others: [{object: FederatedConfigMap shop/settings, members: [b]}]
    claims: [{name: shop/data-db-0, newName: shop/data-db-1, class: gp3, newClass: standard, origin: LeftBehind, standby: true, mustStopFirst: true, bytes: 9}]
    bytes: 9
    copyAsOf: "2024-01-01T00:00:00Z"
    consent: *consent
  progress: {bytesRead: 4, bytesTotal: 9}
  figures: {moved: true, bytes: 9, firstPassSeconds: 1.5, lastPassSeconds: 0.5, downtimeSeconds: 2.5, startUpSeconds: 1.5}
  copyAsOf: "2024-01-01T00:00:00Z"
  failure: {reason: Aborted, message: it was aborted}
  warnings: [a mover is left]
  memory:
    relocation: {from: a, edits: [{during: [b]}]}
    holdings: [{workload: *db}]
    stages: true
    staged: [{name: data-db-1, digest: abc, files: 2}]
    baseline: [{object: *db}]
    sourceStays: true
    filled: [*old]
    stoppedAt: "2024-01-01T00:00:00Z"
    users: {shop/data-db-0: "70:70"}
    verifiedGenerations: [3]
    handedOverAt: "2024-01-01T00:00:00Z"
    hasStarted: true
    hasBeenReady: true
    sourceInDoubt: true
    alreadyThere: [*db]
  conditions: [{type: Ready, status: "False", reason: Moving, message: going back, lastTransitionTime: "2024-01-01T00:00:00Z"}]
---
apiVersion: policy.kubefed.io/v1alpha1
kind: Move
metadata: {name: of-an-app}
spec: {app: shop, to: b}
---
apiVersion: policy.kubefed.io/v1alpha1
kind: StandbyPolicy
metadata: {name: full}
spec:
  app: shop
  cluster: eu
  interval: 1m30s
  storageClasses: {gp3: standard}
  consistency: Hold
  command: [/hold]
  container: db
  mover: {image: example.com/mover, asRoot: true, runAs: "70:70", noOwners: true, exclude: [cache]}
  timeoutSeconds: 60
  failover: {tolerationSeconds: 120, maxDataLoss: 15m, acceptTwoWriters: true, fence: {provider: power}}
status:
  observedGeneration: 1
  source: us
  standby: eu
  workloads:
  - {kind: FederatedStatefulSet, namespace: shop, name: db, source: us, copyAsOf: &time "2026-05-01T10:05:00Z", bytesSent: 1048576, copyOf: abc, claimUids: [one]}
  warnings: [a Secret is missing]
  lastPass: &attempt {uid: two, basis: def, startedAt: *time, endedAt: *time, failure: {reason: MoveFailed, message: why}, hasInterrupted: true, failures: 1}
  lastFailover: *attempt
  conditions: [{type: Ready, status: "True", reason: Protected, message: why, lastTransitionTime: *time}]
---
apiVersion: policy.kubefed.io/v1alpha1
kind: StandbyPolicy
metadata: {name: by-selectors}
spec: {resourceSelectors: [{kind: FederatedStatefulSet}], cluster: eu}
---
apiVersion: multiclusterdns.kubefed.io/v1alpha1
kind: Domain
metadata: {name: full}
domain: example.com
nameServer: ns.example.com
---
apiVersion: multiclusterdns.kubefed.io/v1alpha1
kind: ServiceDNSRecord
metadata: {name: full}
spec: {domainRef: full, recordTTL: 60, dnsPrefix: www, externalName: shop, allowServiceWithoutEndpoints: true}
status:
  observedGeneration: 1
  conditions: [{type: Ready, status: "True", reason: Published, message: why, lastTransitionTime: "2026-01-02T03:04:05Z"}]
  domain: example.com
  dns: [{cluster: a, region: us, zones: [us-a], loadBalancer: {ingress: [{ip: 192.0.2.1, hostname: lb.example}]}}]
---
apiVersion: multiclusterdns.kubefed.io/v1alpha1
kind: IngressDNSRecord
metadata: {name: full}
spec: {hosts: [shop.example.com], recordTTL: 60}
status:
  observedGeneration: 1
  conditions: [{type: Ready, status: "True", reason: Published, message: why, lastTransitionTime: "2026-01-02T03:04:05Z"}]
  dns: [{cluster: a, loadBalancer: {ingress: [{ip: 192.0.2.1, hostname: lb.example}]}}]
---
apiVersion: multiclusterdns.kubefed.io/v1alpha1
kind: DNSEndpoint
metadata: {name: full}
spec:
  endpoints: [{dnsName: shop.example.com, recordType: A, recordTTL: 60, targets: [192.0.2.1], labels: {serviceName: web}}]
status: {observedGeneration: 1}
---
apiVersion: policy.kubefed.io/v1alpha1
kind: RolloutPolicy
metadata: {name: full}
spec:
  app: shop
  stages:
  - {name: canary, clusters: [{name: a}], clusterSelector: {matchLabels: {ring: canary}}, soakSeconds: 5, maxConcurrent: 1, approval: true}
  - name: checked
    checks:
    - {name: errors, prometheus: {provider: metrics, query: errors, min: 0, max: 0.01}, intervalSeconds: 10, failureLimit: 1}
    - {name: smoke, webhook: {provider: smoke-tests}}
  windows: [{kind: deny, schedule: "0 16 * * 5", duration: 64h, timeZone: Europe/Berlin}]
  progressDeadlineSeconds: 60
  onFailure: Rollback
  revisionHistoryLimit: 3
  notify: [{provider: chat, events: [Halted]}]
status:
  observedGeneration: 1
  matched: 2
  phase: Halted
  revision: 7
  stableRevision: 6
  stage: canary
  message: why
  conditions: [{type: Ready, status: "False"}]
  clusters:
  - name: a
    stage: canary
    revision: 7
    state: Failed
    message: why
    checks: [{name: errors, failures: 2, last: {at: "2026-01-02T03:04:05Z", result: Bad, query: errors, values: ["0.1"], message: why}}]
  history: [{revision: 7, createdAt: "2026-01-02T03:04:05Z", phase: Halted, changes: [deployments.apps/shop/web], actions: [{verb: Undo, stage: canary, toRevision: 6, user: ada, time: "2026-01-02T03:04:05Z", message: why}]}]
  handled: {kubefed.io/retry: "7"}
---
apiVersion: policy.kubefed.io/v1alpha1
kind: ClusterRolloutPolicy
metadata: {name: full}
spec:
  resourceSelectors: [{kind: FederatedDeployment}]
  stages: [{name: all}]
