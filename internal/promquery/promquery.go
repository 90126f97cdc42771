// Package promquery asks Prometheus the query of a MetricLabel, for the centre or for a cluster's agent.
package promquery

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/measure"
)

const (
	// A query may take its interval, within these bounds.
	leastTimeout, mostTimeout = 5 * time.Second, 30 * time.Second
	maxAnswerBytes            = 32 << 20
)

// web talks only to the server that the manifest names.
var web = &http.Client{Transport: bounded{api.DefaultRoundTripper}, CheckRedirect: func(*http.Request, []*http.Request) error {
	return errors.New("the server redirects; give its final address as the url")
}}

type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}

// Ask runs it once.
func Ask(ctx context.Context, spec kinds.MetricLabel) measure.Answer {
	timeout := min(max(spec.Every, leastTimeout), mostTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, err := api.NewClient(api.Config{Address: spec.URL, Client: web})
	if err != nil {
		return measure.Answer{Err: err}
	}
	// The server's own clock says what now is.
	value, warnings, _, err := prometheus.NewAPI(client).Query(ctx, spec.Query, time.Time{}, prometheus.WithTimeout(timeout))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err = fmt.Errorf("the answer is over %d MiB; aggregate it by node", maxAnswerBytes>>20)
	}
	// The parser's own words quote the answer, which may be that of any private server.
	if refusal, ok := errors.AsType[*prometheus.Error](err); ok && refusal.Type == prometheus.ErrBadResponse {
		err = errors.New("the answer is not one of Prometheus'; check the url")
	}
	if err != nil {
		return measure.Answer{Err: fmt.Errorf("query Prometheus: %w", err)}
	}
	vector, ok := value.(model.Vector)
	if !ok {
		return measure.Answer{Err: errors.New("the query does not give an instant vector; write one with a series for each node")}
	}
	answer := measure.Answer{Warnings: warnings}
	for _, sample := range vector {
		if sample.Histogram != nil {
			return measure.Answer{Err: errors.New("the query gives histograms; reduce each to a number, as with histogram_quantile")}
		}
		series := measure.Series{Labels: make(map[string]string, len(sample.Metric)), Value: float64(sample.Value)}
		for name, value := range sample.Metric {
			series.Labels[string(name)] = string(value)
		}
		answer.Series = append(answer.Series, series)
	}
	return answer
}
