package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/logins"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	secretsWait = 15 * time.Second
	// The door may be a moment behind the command, so it is soon asked again.
	firstSecretsRetry = 20 * time.Millisecond
	lastSecretsRetry  = 5 * time.Second
)

type secretValues = map[schemas.SecretValue][]byte

// vault holds the secrets of the node's tasks. Its zero value is ready for use.
type vault struct {
	loading sync.Once

	mu sync.Mutex
	// held and refused are replaced, never changed. refused has what the centre last said of the values that it did not give.
	held    secretValues
	refused map[schemas.SecretValue]string
	// changed, if anyone waits, is closed when they are replaced.
	changed chan struct{}
	// unsaved is set while the file may differ from held. Only keepSecrets uses it.
	unsaved bool
}

// openVault reads what the node had stored, the first time.
func (a *Agent) openVault() *vault {
	v := &a.vault
	v.loading.Do(func() {
		if a.config.Simulated {
			return
		}
		var err error
		if v.held, err = loadSecrets(a.config.DataDir); err != nil {
			v.unsaved = true
			a.log.Warn("cannot read the stored secrets; asking the centre for them again", "error", err)
		}
	})
	return v
}

func (v *vault) set(held secretValues, refused map[schemas.SecretValue]string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.held, v.refused = held, refused; v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}

// neededSecrets has all those of the node's tasks. A pull ahead takes only the credentials for it.
func neededSecrets(command *schemas.Command) map[schemas.SecretValue]bool {
	needed := map[schemas.SecretValue]bool{}
	for hash, template := range command.Templates {
		values := template.Secrets()
		if len(values) > 0 && !slices.ContainsFunc(command.Tasks, func(task schemas.Assignment) bool { return task.Template == hash }) {
			values = template.PullSecrets
		}
		for _, value := range values {
			needed[value] = true
		}
	}
	return needed
}

// keepSecrets fetches those that the command needs and forgets the others, until ctx or the link ends.
func (s *session) keepSecrets(ctx context.Context) error {
	for retry := firstSecretsRetry; ; {
		var again <-chan time.Time
		if command := s.held(); command != nil && !s.levelSecrets(ctx, neededSecrets(command)) {
			again, retry = time.After(retry), min(2*retry, lastSecretsRetry)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-again:
		case <-s.commanded:
			retry = firstSecretsRetry
		}
	}
}

// levelSecrets reports whether the node now holds, and has stored, just the values that it needs.
func (s *session) levelSecrets(ctx context.Context, needed map[schemas.SecretValue]bool) bool {
	v := s.openVault()
	held, refused := secretValues{}, map[schemas.SecretValue]string{}
	var missing []schemas.SecretValue
	for value := range needed {
		if data, found := v.held[value]; found {
			held[value] = data
		} else {
			missing = append(missing, value)
		}
	}
	v.unsaved = v.unsaved || len(held) < len(v.held)
	// The values of one version go together, so that the door opens it once.
	slices.SortFunc(missing, func(a, b schemas.SecretValue) int { return cmp.Compare(a.Version, b.Version) })
	for len(missing) > 0 {
		for _, answer := range s.askForSecrets(ctx, missing[:min(len(missing), schemas.MaxSecretsAsked)]) {
			if answer.Error != "" {
				refused[answer.SecretValue] = answer.Error
			} else if needed[answer.SecretValue] {
				held[answer.SecretValue], v.unsaved = answer.Data, true
			}
		}
		before := len(missing)
		missing = slices.DeleteFunc(missing, func(value schemas.SecretValue) bool {
			_, given := held[value]
			return given || refused[value] != ""
		})
		if len(missing) == before {
			break
		}
	}
	// They are stored first, so that a task that has started can start again.
	if v.unsaved && !s.config.Simulated {
		err := saveSecrets(s.config.DataDir, held)
		if v.unsaved = err != nil; v.unsaved {
			s.complaint.Do(func() {
				s.log.Warn("cannot store the secrets, so after a restart their tasks wait for the centre", "error", err)
			})
		}
	}
	v.set(held, refused)
	return len(held) == len(needed) && (!v.unsaved || s.config.Simulated)
}

// askForSecrets returns nothing if the centre does not answer.
func (s *session) askForSecrets(ctx context.Context, values []schemas.SecretValue) (answers []schemas.SecretAnswer) {
	request, _ := json.Marshal(values) // strings always encode
	if data, err := s.request(ctx, s.node.Subject(schemas.SubjectSecrets), request); err != nil || json.Unmarshal(data, &answers) != nil {
		return nil
	}
	return answers
}

// secretsOf returns every value that a template needs. It waits a while for those that the node lacks.
func (a *Agent) secretsOf(ctx context.Context, template *schemas.Template) (map[schemas.SecretValue][]byte, error) {
	return a.awaitSecrets(ctx, template.Secrets())
}

func (a *Agent) awaitSecrets(ctx context.Context, values []schemas.SecretValue) (secretValues, error) {
	if len(values) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, secretsWait)
	defer cancel()
	for v := a.openVault(); ; {
		v.mu.Lock()
		if v.changed == nil {
			v.changed = make(chan struct{})
		}
		held, refused, changed := v.held, v.refused, v.changed
		v.mu.Unlock()

		found := secretValues{}
		at := slices.IndexFunc(values, func(value schemas.SecretValue) bool {
			data, has := held[value]
			found[value] = data
			return !has
		})
		if at < 0 {
			return found, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("the node lacks the secret %s: %s", values[at].Secret, cmp.Or(refused[values[at]], "the centre has yet to send it"))
		}
	}
}

// loginFor returns the credentials that a template has for an image's registry, or nil. It waits as secretsOf does.
func (a *Agent) loginFor(ctx context.Context, template *schemas.Template, image string) (*runtimes.Login, error) {
	configs, err := a.awaitSecrets(ctx, template.PullSecrets)
	if err != nil {
		return nil, err
	}
	for _, secret := range template.PullSecrets {
		known, err := logins.Parse(configs[secret])
		if err != nil {
			return nil, fmt.Errorf("the secret %s %w", secret.Secret, err)
		}
		if login, found := known.For(image); found {
			return new(runtimes.Login(login)), nil
		}
	}
	return nil, nil
}
