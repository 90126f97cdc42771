package schemas

import "time"

// KindGitSource is the kind whose spec is a GitSourceSpec.
const KindGitSource = "GitSource"

// GitSourceSpec keeps a tenant's objects as a folder of a Git repository has them.
type GitSourceSpec struct {
	URL string `json:"url"`
	// Ref is a branch or a tag. Without one, the repository's HEAD is followed.
	Ref string `json:"ref,omitempty"`
	// Path is a folder or a file. Without one, the whole repository is read.
	Path     string `json:"path,omitempty"`
	Interval string `json:"interval,omitempty"`
	// SecretRef names a Secret of the same tenant, with any of the GitKeys.
	SecretRef *NameRef `json:"secretRef,omitempty"`

	// Prune deletes what the source has applied and Git no longer has. PruneLimit, if set, refuses a commit that would delete more.
	Prune      bool `json:"prune,omitempty"`
	PruneLimit int  `json:"pruneLimit,omitempty"`
	// AllowEmpty accepts a folder that has no manifests.
	AllowEmpty bool `json:"allowEmpty,omitempty"`
	// CorrectDrift undoes changes that were made by hand.
	CorrectDrift bool `json:"correctDrift,omitempty"`
	Suspend      bool `json:"suspend,omitempty"`

	// Scope is ScopeFleet for a source with an admin's rights, and else empty.
	Scope string `json:"scope,omitempty"`
	// PolicyPath is the folder of the fleet's Rego policy. It takes ScopeFleet.
	PolicyPath string `json:"policyPath,omitempty"`
}

// The scopes of a GitSource or a Webhook.
const (
	ScopeTenant = "tenant"
	ScopeFleet  = "fleet"
)

// The keys of a GitSource's Secret.
const (
	GitKeyUsername   = "username"
	GitKeyPassword   = "password"
	GitKeyCA         = "ca.crt"
	GitKeyPrivateKey = "ssh-privatekey"
	GitKeyKnownHosts = "known_hosts"
	GitKeyWebhook    = "webhook"
)

// PathGitHook is followed by TENANT/NAME, and takes the POST of a Git server's webhook. It needs no token.
const PathGitHook = "/hooks/v1/git/"

// What becomes of a GitSource. None is repeated while nothing changes.
const (
	EventGitSynced  EventType = "gitsource.synced" // its Reason is one of those below
	EventGitFailed  EventType = "gitsource.failed"
	EventGitDrifted EventType = "gitsource.drifted"
)

// The reasons of gitsource.synced.
const (
	SyncApplied   = "applied"   // a commit was
	SyncCorrected = "corrected" // drift was
	SyncMatched   = "matched"   // drift has gone by other means
	SyncRecovered = "recovered" // an error has gone, and there is no new commit
)

// Commit is the one that a change came from.
type Commit struct {
	ID string `json:"id"`
	// Author is as the commit has it, which nobody has verified.
	Author string `json:"author"`
}

// Short is the start of its ID.
func (c Commit) Short() string { return c.ID[:min(len(c.ID), 12)] }

// GitState is how a GitSource stands.
type GitState string

// The states.
const (
	GitPending   GitState = "pending" // its present spec has not been tried yet
	GitSynced    GitState = "synced"
	GitDrifted   GitState = "drifted"
	GitFailed    GitState = "failed"
	GitSuspended GitState = "suspended"
)

// GitSource is one as users see it.
type GitSource struct {
	Tenant string   `json:"tenant"`
	Name   string   `json:"name"`
	State  GitState `json:"state"`
	GitStatus
	// Objects counts those that its commit declares.
	Objects int `json:"objects"`
	// Unpruned has those that it has applied, and that have left Git.
	Unpruned []ObjectRef `json:"unpruned,omitempty"`
	// ByAdmin is set if an admin applied its spec, so that it may reach the centre's own files and network.
	ByAdmin  bool      `json:"byAdmin"`
	Created  time.Time `json:"created"`
	Manifest Manifest  `json:"manifest"`
}

// GitStatus is what has come of a source's syncs.
type GitStatus struct {
	// Commit is the full ID of the last that was applied, at the time Applied.
	Commit  string    `json:"commit,omitempty"`
	Author  string    `json:"author,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Applied time.Time `json:"applied,omitzero"`
	// Warnings say what that commit left out or took over.
	Warnings []string `json:"warnings,omitempty"`
	// Error has one mistake to a line. Refused is the commit that they are in, if one was fetched.
	Error   string  `json:"error,omitempty"`
	Refused *Commit `json:"refused,omitempty"`
	// Drift has up to MaxDrift of the objects that differ from Commit.
	Drift []Drift `json:"drift,omitempty"`
}

// MaxDrift bounds GitStatus.Drift.
const MaxDrift = 100

// KindPolicy stands for the Rego policy in a Drift. It is no kind of manifest.
const KindPolicy = "Policy"

// Drift is an object that is not as its commit has it.
type Drift struct {
	ObjectRef
	How string `json:"how"`
}

// How an object has drifted.
const (
	DriftChanged    = "changed"
	DriftScaled     = "scaled"
	DriftDeleted    = "deleted"
	DriftRolledBack = "rolled-back" // the commit's revision failed; this is never corrected
)
