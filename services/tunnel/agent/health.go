package agent

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	checkEvery, checkTimeout = time.Second, 3 * time.Second
	// checkGap keeps failing requests from causing as many checks.
	checkGap = 100 * time.Millisecond
	// idPath is that of the object whose UID is the cluster's ID.
	idPath = "/api/v1/namespaces/kube-system"
)

// check asks for the cluster's ID, and notes how that went.
func (a *Agent) check(ctx context.Context) (uid string, err error) {
	timed, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	last := a.health.Load()
	health := schemas.ClusterHealth{Kubernetes: last.Kubernetes}
	namespace, err := kube.Get[metav1.PartialObjectMetadata](timed, a.config.Cluster, idPath)
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		if health.Trouble = "its API server does not serve it: " + err.Error(); last.Trouble == "" {
			a.config.Log.Warn("cannot use the cluster's API; requests go to other agents, if there are any", "error", err)
		}
	case last.Trouble != "":
		info, _ := kube.Get[version.Info](timed, a.config.Cluster, "/version") // it is only shown
		health.Kubernetes = info.GitVersion
	}
	a.health.Store(&health)
	return string(namespace.UID), err
}

// identify learns which cluster this is.
func (a *Agent) identify(ctx context.Context) (err error) {
	for attempt := 0; ; attempt++ {
		switch a.self.UID, err = a.check(ctx); {
		case err == nil:
			return nil
		case apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err):
			return fmt.Errorf("the cluster refuses the agent's account: %w; give it the rights that skerry cluster add prints", err)
		case attempt == 0:
			a.config.Log.Warn("waiting for the cluster's API", "server", a.config.Cluster.URL.Host, "error", err)
		}
		if !wake.Sleep(ctx, checkEvery) {
			return ctx.Err()
		}
	}
}

// keepChecking fails if another cluster comes to answer at the same address.
func (a *Agent) keepChecking(ctx context.Context) error {
	for a.recheck.Wait(ctx, checkEvery) {
		if uid, err := a.check(ctx); err == nil && uid != a.self.UID {
			return fmt.Errorf("the cluster's ID has changed from %s to %s, so it is another; start the agent again", a.self.UID, uid)
		}
		wake.Sleep(ctx, checkGap)
	}
	return ctx.Err()
}
