// Package health serves the endpoints that both programs offer to monitoring.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	readyTimeout  = 3 * time.Second
	headerTimeout = 10 * time.Second
)

// NewRegistry returns a registry with the metrics of the Go runtime and the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Serve has them at an address of their own, which may be off. Without one it takes the usual one or, so that
// several programs can share a machine, a free port.
func Serve(ctx context.Context, address, usual string, metrics prometheus.Gatherer, ready func(context.Context) error, log *slog.Logger) (stop func(), err error) {
	if address == "off" {
		return func() {}, nil
	}
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", cmp.Or(address, usual))
	if address == "" && errors.Is(err, syscall.EADDRINUSE) {
		listener, err = config.Listen(ctx, "tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	Register(mux, metrics, ready)
	web := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug)}
	go func() { _ = web.Serve(listener) }()
	log.Info("serving health and metrics", "url", "http://"+listener.Addr().String())
	return func() { _ = web.Close() }, nil
}

// Register adds /healthz (the process answers), /readyz (ready returns nil) and /metrics.
func Register(mux *http.ServeMux, metrics prometheus.Gatherer, ready func(context.Context) error) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		if err := ready(ctx); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	// A compressor's buffers would be a tenth of an agent's memory.
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{DisableCompression: true}))
}
