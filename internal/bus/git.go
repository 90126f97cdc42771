package bus

// SubjectGitPoll takes a GitPoll in JSON. The leader of the GitSources listens there.
const SubjectGitPoll = "skerry.control.git.v1"

// GitPoll asks for a repository to be looked at now.
type GitPoll struct {
	// Source is TENANT/NAME, as of the record Seq.
	Source string `json:"source"`
	Seq    uint64 `json:"seq"`
	// Whole has the commit applied even if it is not new. The reply comes once the outcome is in the log;
	// it is empty, or else says why there is none, and the request may be made again.
	Whole bool `json:"whole,omitempty"`
}
