package clusters

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// A call that fails is made again after firstRetry, and then ever later, up to lastRetry.
	firstRetry = 100 * time.Millisecond
	lastRetry  = 5 * time.Second
	// callEvery is the least time between two calls for news.
	callEvery   = 50 * time.Millisecond
	waitTimeout = bundle.MaxWait + 10*time.Second
	sendTimeout = 2 * time.Minute
	// maxLeaving bounds the owners in a report that are neither wanted nor in the fold.
	maxLeaving = 1000
)

// talk is what a link knows of the agent that it calls on.
type talk struct {
	*link
	agent string
	// sent is the set that the agent has in force, under the digest inForce. sending is the one that it is being given.
	sent, sending *set
	inForce       string
	lacks         []string
	// withheld has why the Secrets of some owners could not be opened, as was found at tried.
	withheld map[string]string
	tried    time.Time
	seen     bundle.Seen
	statuses map[string]bundle.Status
}

func (k *link) run(ctx context.Context) {
	t, retry := &talk{link: k}, time.Duration(0)
	for ctx.Err() == nil {
		agent, wanted, calling, waiting := k.next(ctx)
		if agent == "" || wanted == nil {
			k.changed.Wait(ctx, time.Hour)
			continue
		}
		if agent != t.agent {
			t, retry = &talk{link: k, agent: agent}, 0
		}
		err := t.call(calling, waiting, wanted)
		switch {
		case err == nil:
			retry = 0
			wake.Sleep(waiting, callEvery)
		case waiting.Err() == nil:
			if retry < lastRetry && 2*retry >= lastRetry {
				k.leader.Log.Warn("a cluster's agent does not take what it is to hold", "cluster", k.name, "cause", report.Text(err.Error(), bundle.MaxErrorBytes))
			}
			retry = min(max(2*retry, firstRetry), lastRetry)
			wake.Sleep(waiting, retry)
		}
	}
}

// call makes one. Only a wait for news gives way to a new set, so that a stream of changes cannot keep every set from arriving.
func (t *talk) call(calling, waiting context.Context, wanted *set) error {
	ctx, timeout, call := waiting, waitTimeout, wanted.head
	if call.Set = t.inForce; wanted != t.sent || len(t.withheld) > 0 && time.Since(t.tried) > lastRetry {
		if wanted != t.sending {
			t.begin(wanted)
		}
		ctx, timeout, call = calling, sendTimeout, wanted.spelt(calling, t.leader.open, t.lacks, t.withheld)
	}
	call.Seen = t.seen
	answer, err := t.post(ctx, timeout, &call)
	switch {
	case err != nil:
		return err
	case answer.Ahead != nil:
		t.sent = nil
		t.hear(t.agent, heard{ahead: &schemas.Held{Log: report.Text(answer.Ahead.Log, report.MaxIDBytes), Revision: answer.Ahead.Revision}})
		return errors.New("it holds something newer")
	case answer.Trouble != "":
		failed := &bundle.Report{Bundles: map[string]bundle.Status{}}
		for owner, version := range wanted.versions {
			failed.Bundles[owner] = bundle.Status{Version: version, Error: answer.Trouble}
		}
		t.sent, t.seen = nil, bundle.Seen{}
		t.take(wanted, failed, true)
		return errors.New(answer.Trouble)
	case answer.Unknown:
		t.sent = nil
	case len(answer.Lacks) > 0:
		t.sent, t.lacks = nil, answer.Lacks
	case answer.Report == nil || len(answer.Seen.Load)+len(answer.Seen.Bundles) > 2*report.MaxIDBytes:
		return errors.New("its answer is malformed")
	default:
		t.sent, t.sending, t.inForce, t.seen = wanted, nil, call.Set, answer.Seen
		t.take(wanted, answer.Report, false)
	}
	return nil
}

// begin guesses which bodies the agent lacks. One that this term has sent nothing is asked first, as it may have them all.
func (t *talk) begin(wanted *set) {
	t.lacks = nil
	for owner, version := range wanted.versions {
		if t.sent != nil && (t.sent.versions[owner] != version || t.withheld[owner] != "") {
			t.lacks = append(t.lacks, owner)
		}
	}
	t.sent, t.sending, t.withheld, t.tried = nil, wanted, map[string]string{}, time.Now()
}

// take passes a report on. With partial set it does not know which other owners the cluster has, so all that it had stay.
func (t *talk) take(wanted *set, sent *bundle.Report, partial bool) {
	var found map[string]state.Delivery
	t.leader.View.Read(func(s *state.State) { found = s.Deliveries.Found[t.name] })
	others := 0
	bounded := sent.Bounded(func(owner string) bool {
		_, isWanted := wanted.versions[owner]
		if _, isFound := found[owner]; isWanted || isFound {
			return true
		}
		others++
		return others <= maxLeaving && len(owner) <= report.MaxTextBytes
	})
	if bounded.Bundles == nil {
		bounded.Bundles = t.statuses
	} else {
		asWanted(bounded.Bundles)
	}
	for owner := range found {
		if _, reported := bounded.Bundles[owner]; partial && !reported {
			bounded.Bundles[owner] = bundle.Status{}
		}
	}
	t.statuses = bounded.Bundles
	t.hear(t.agent, heard{report: bounded})
}

func (t *talk) post(ctx context.Context, timeout time.Duration, call *bundle.Call) (answer bundle.Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := json.Marshal(call)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, relay.AgentURL+bundle.CallPath, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := t.leader.Reach.Transport(t.name, t.agent).RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, bundle.MaxErrorBytes))
		return answer, fmt.Errorf("status %d: %s", response.StatusCode, text)
	}
	if body, err = io.ReadAll(io.LimitReader(response.Body, bundle.MaxAnswerBytes)); err != nil {
		return answer, err
	}
	return answer, json.Unmarshal(body, &answer)
}
