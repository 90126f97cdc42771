// Package agentcall has the centre work with one agent of each attached cluster, by requests whose bodies are relay messages.
package agentcall

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/relay"
)

// Method is one that agents serve.
type Method[Question, Answer any] struct {
	// Path has the version of the two.
	Path string
	// MaxBytes bounds each, as JSON.
	MaxBytes int
}

// Serve adds it to an agent's routes.
func (m Method[Question, Answer]) Serve(mux *http.ServeMux, answer func(context.Context, Question) (Answer, error)) {
	mux.HandleFunc("POST "+m.Path, func(w http.ResponseWriter, r *http.Request) {
		question, err := relay.Receive[Question](r.Body, m.MaxBytes)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if result, err := answer(r.Context(), question); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		} else {
			_ = relay.Send(w, result) // the centre asks again
		}
	})
}

// Ask calls it. The answer is bounded in size, and is otherwise the caller's to check.
func (m Method[Question, Answer]) Ask(ctx context.Context, agent http.RoundTripper, question Question) (answer Answer, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, relay.AgentURL+m.Path, bytes.NewReader(relay.Encode(question)))
	if err != nil {
		return answer, err
	}
	response, err := agent.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(response.Body, report.MaxTextBytes)) // the status says enough
		return answer, fmt.Errorf("the agent refuses %s: %s (status %d)", m.Path, report.Text(string(why), report.MaxTextBytes), response.StatusCode)
	}
	return relay.Receive[Answer](response.Body, m.MaxBytes)
}
