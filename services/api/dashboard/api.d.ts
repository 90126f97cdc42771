// The fields of the API's answers that the dashboard reads. /openapi.json has them all.
declare namespace Api {
  type Role = "viewer" | "deployer" | "operator" | "admin";
  type Labels = Record<string, string>;
  type Identity = { id: string; role: Role; tenant?: string; name?: string };
  type Span = { from: string; to: string };
  type Slice<T> = { total: number; offset: number; items: T[] };
  type Resources = { cpuMillis: number; memoryBytes: number };

  type Tally = {
    ready: number;
    silent: number;
    lost: number;
    tasks: number;
    capacity: Resources;
    reserved: Resources;
    used?: Resources;
    inBits: number;
    outBits: number;
  };
  type Mark = { name: string; state: string; availability?: string; cpuPercent: number };
  type Site = {
    name: string;
    nodes: number;
    labels: Labels;
    flapping: number;
    heldUntil?: string;
    roundTripMillis?: number;
    reconnects: number;
    lastDisconnect?: { node: string; time: string; cause: string };
    tally: Tally;
    marks: Mark[];
  };
  type Fleet = { tally: Tally; allSites: number; sites: Slice<Site>; troubled: Slice<Node> };
  type Node = {
    site: string;
    name: string;
    state: string;
    since: string;
    labels: Labels | null;
    taints?: { key: string; value?: string; effect: string }[];
    tasks: number;
    availability?: string;
    reserved: Resources;
    resource?: { runtime: string; agentVersion: string; arch: string; capacity: Resources; trouble?: string };
    load?: { cpuPercent: number; memoryPercent: number; traffic: Record<string, { in: number; out: number }> };
  };

  type Failure = { revision: number; message: string; task?: string };
  type Share = { cluster?: string; replicas: number; ready: number; reason?: string; trouble?: string };
  type Division = { shares: Share[]; refusals?: { cluster?: string; reason: string; remedy?: string }[] };
  type App = {
    tenant: string;
    name: string;
    image: string;
    revision: number;
    desired: number;
    ready: number;
    updated: number;
    pending: number;
    reasons?: string[];
    converged: boolean;
    created: string;
    manifest: { metadata: { labels?: Labels; annotations?: Labels }; spec: { perSite?: number; everyNode?: boolean; autoscale?: object } };
    rollout: string;
    failure?: Failure;
    run?: { number: number; state: string; message?: string; succeeded: number; failed: number; next?: string };
    division?: Division;
  };
  type Apps = { all: number; unsettled: number; desired: number; ready: number; pending: number; apps: Slice<App> };
  type Task = {
    id: string;
    tenant: string;
    app: string;
    revision: number;
    site: string;
    node: string;
    state: string;
    ready: boolean;
    restarts: number;
    reason?: string;
    message?: string;
    created: string;
  };
  type SiteRollout = { site: string; wave: number; state: string; message?: string; updated: number; outdated: number };
  type Rollout = { revision: number; state: string; message?: string; desired: number; updated: number; sites: SiteRollout[] | null };
  type Revision = { revision: number; time: string; actor: string; cause: string; image: string; current: boolean; failure?: string };

  type Refusal = { reason: string; nodes: number; example?: string };
  type Why = {
    nodes: number;
    feasible: number;
    avoided?: number;
    finalists: number;
    score: number;
    bestScore: number;
    scores?: Record<string, number>;
    refusals?: Refusal[];
    notes?: string[];
    policy: string;
  };
  type Placed = { task: string; site: string; node: string; cause: string; replaces?: string; why: Why };
  type Candidate = { site: string; node: string; reasons: string[] | null; remedies?: string[] };
  type Pending = { count: number; waiting?: number; refusals?: Refusal[]; notes?: string[]; policy?: string };
  type Explanation = { placed: Placed[]; pending: Pending; nearest?: Candidate; division?: Division };
  type Planned = { tenant: string; name: string; pending: number; stopped: object[] | null; stranded: object[] | null; note?: string };
  type Moves = { apps: Planned[] | null };

  type Event = {
    id: string;
    type: string;
    time: string;
    data: {
      actor: string;
      tenant?: string;
      app?: string;
      site?: string;
      node?: string;
      task?: string;
      cluster?: string;
      name?: string;
      reason?: string;
      message?: string;
      commit?: { id: string; author: string };
    };
  };
  type Timeline = { events: Event[]; newest: number; older?: number };

  type Backend = { app?: string; service?: string; clusterService?: string; weight?: number };
  type Rule = {
    path?: { exact?: string; prefix?: string; regex?: string };
    methods?: string[];
    headers?: { name: string }[];
    backends: Backend[];
  };
  type Route = {
    tenant: string;
    name: string;
    backends: { backend: string; ready: number; sites: number }[] | null;
    certificates?: { hosts: string[]; expires?: string }[];
    troubles?: string[];
    manifest: { spec: { hosts?: string[]; protocol?: string; port?: number; backends?: Backend[]; rules?: Rule[] } };
  };
  type Gateway = { site: string; name: string; type: string; connected: boolean; current: boolean; since: string; troubles?: string[] };

  type Cluster = {
    name: string;
    labels: Labels | null;
    state: string;
    agents: { name: string; kubernetes?: string; trouble?: string }[] | null;
    load?: { nodes: number; pods: number; cpuPercent: number; memoryPercent: number; measured?: boolean };
    granted: boolean;
  };
  type ClusterAccess = { user: string; namespaces: string[] };
  type KubeList<T> = { items: T[] | null; metadata: { continue?: string } };
  type KubeMeta = { name: string; namespace: string; creationTimestamp: string; deletionTimestamp?: string };
  type PodSpec = { nodeName?: string; containers: { name: string; image: string }[] };
  type Workload = {
    metadata: KubeMeta;
    spec: { replicas?: number; template: { spec: PodSpec } };
    status: { readyReplicas?: number; numberReady?: number; desiredNumberScheduled?: number };
  };
  type Pod = {
    metadata: KubeMeta;
    spec: PodSpec;
    status: {
      phase: string;
      message?: string;
      containerStatuses?: { restartCount: number; state: { waiting?: { reason?: string; message?: string } } }[];
    };
  };

  type PolicyFile = { name: string; source: string };
  type Policy = { version: string; files: PolicyFile[] | null };
  type PolicyRevision = Policy & { revision: number; time?: string; actor?: string };
  type Objection = { tenant: string; app: string; task?: string; site?: string; node?: string; reason: string; already: boolean };
  type PolicyDiff = { from: string; to: string; checked: number; tasks: Objection[] | null; apps: Objection[] | null };
}
