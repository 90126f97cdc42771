package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// Revision is one numbered template of an app. It never changes.
type Revision struct {
	Number   int
	Template schemas.Template
	Hash     string
	// Bytes is the template's size in a command.
	Bytes int
	// Sites has what the revision is in the sites that override it, under the same number.
	Sites map[string]*Revision
}

// NewRevision numbers and hashes a template.
func NewRevision(number int, template schemas.Template) *Revision {
	encoded, _ := json.Marshal(template) // strings and numbers always encode
	sum := sha256.Sum256(encoded)
	return &Revision{Number: number, Template: template, Hash: hex.EncodeToString(sum[:12]), Bytes: len(encoded)}
}

// revisionOf has no number yet.
func revisionOf(app *kinds.App) *Revision {
	base := NewRevision(0, app.Template)
	if len(app.Sites) == 0 {
		return base
	}
	base.Sites = map[string]*Revision{}
	made := map[*schemas.Template]*Revision{}
	for site, template := range app.Sites {
		if made[template] == nil {
			made[template] = NewRevision(0, *template)
		}
		if made[template].Hash != base.Hash {
			base.Sites[site] = made[template]
		}
	}
	return base
}

// At is the revision as one site has it.
func (r *Revision) At(site string) *Revision {
	if own := r.Sites[site]; own != nil {
		return own
	}
	return r
}

// Same reports whether two revisions give every site the same template.
func (r *Revision) Same(other *Revision) bool {
	return r.Hash == other.Hash && maps.EqualFunc(r.Sites, other.Sites, (*Revision).Same)
}
