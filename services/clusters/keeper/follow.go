package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	pageObjects = "250"
	// A watch is asked to end after watchFor, and is given up on if it has not soon after.
	watchFor = 5 * time.Minute
)

// name is that of an object within its kind.
type name struct{ namespace, name string }

// follower keeps a summary of each object of one kind. Unlike an informer, it never holds more than a page of whole ones.
type follower[Object any, Pointer interface {
	*Object
	metav1.Object
}, Summary comparable] struct {
	survey    *survey
	path      string
	selector  string
	summarise func(*Object) Summary
	// into is guarded by the survey, and nil until the objects have been listed.
	into *map[name]Summary
}

func follow[Object any, Pointer interface {
	*Object
	metav1.Object
}, Summary comparable](ctx context.Context, s *survey, path, selector string, summarise func(*Object) Summary, into *map[name]Summary) {
	f := follower[Object, Pointer, Summary]{s, path, selector, summarise, into}
	for retry := time.Duration(0); wake.Sleep(ctx, retry); {
		began := time.Now()
		revision, err := f.list(ctx)
		for err == nil {
			opened := time.Now()
			revision, err = f.watch(ctx, revision)
			wake.Sleep(ctx, s.pace.firstRetry-time.Since(opened))
		}
		if time.Since(began) > s.pace.lastRetry {
			retry = 0
		}
		if retry < s.pace.lastRetry && 2*retry >= s.pace.lastRetry {
			s.log.Warn("cannot follow "+path, "cause", err)
		}
		retry = min(max(2*retry, s.pace.firstRetry), s.pace.lastRetry)
	}
}

func (f follower[Object, Pointer, Summary]) list(ctx context.Context) (revision string, _ error) {
	type page struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []Object        `json:"items"`
	}
	summaries, query := map[name]Summary{}, url.Values{"limit": {pageObjects}, "fieldSelector": {f.selector}}
	for {
		p, err := get[page](ctx, f.survey.client, f.path+"?"+query.Encode())
		if err != nil {
			return "", err
		}
		for i := range p.Items {
			object := Pointer(&p.Items[i])
			summaries[name{object.GetNamespace(), object.GetName()}] = f.summarise(object)
		}
		if query.Set("continue", p.Metadata.Continue); p.Metadata.Continue == "" {
			f.survey.change(func() bool {
				*f.into = summaries
				return true
			})
			return p.Metadata.ResourceVersion, nil
		}
	}
}

// watch returns where to go on from, once the API server has ended it.
func (f follower[Object, Pointer, Summary]) watch(ctx context.Context, revision string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, watchFor+requestTimeout)
	defer cancel()
	address := f.survey.client.URL.JoinPath(f.path)
	address.RawQuery = url.Values{
		"watch": {"1"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {revision}, "fieldSelector": {f.selector}, "timeoutSeconds": {fmt.Sprint(watchFor.Seconds())},
	}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	response, err := f.survey.client.HTTP.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return "", errors.New("watch: " + response.Status)
	}
	for events := json.NewDecoder(response.Body); ; {
		var event struct {
			Type   string `json:"type"`
			Object Object `json:"object"`
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) {
			return revision, nil
		} else if event.Type == "ERROR" {
			return "", errors.New("the watch is too far behind")
		} else if err != nil {
			return "", err
		}
		object := Pointer(&event.Object)
		if revision = object.GetResourceVersion(); event.Type == "BOOKMARK" {
			continue
		}
		key, summary := name{object.GetNamespace(), object.GetName()}, f.summarise(object)
		f.survey.change(func() bool {
			old, had := (*f.into)[key]
			if (*f.into)[key] = summary; event.Type == "DELETED" {
				delete(*f.into, key)
			}
			return !had || old != summary || event.Type == "DELETED"
		})
	}
}
