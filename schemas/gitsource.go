package schemas

// KindGitSource is the kind whose spec is a GitSourceSpec.
const KindGitSource = "GitSource"

// GitSourceSpec keeps a tenant's objects as a folder of a Git repository has them.
type GitSourceSpec struct {
	URL string `json:"url"`
}

// Commit is the one that a change came from.
type Commit struct {
	ID     string `json:"id"`
	Author string `json:"author"`
}
