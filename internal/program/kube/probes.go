package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
)

// Program is what RunWithProbes runs.
type Program interface {
	Run(ctx context.Context) error
	Ready() error
	Metrics() prometheus.Gatherer
	// Guard protects all but the probes.
	Guard() *Guard
}

// liveChecker is a Program that can tell when it has to be restarted.
type liveChecker interface {
	Live() error
}

// router is a Program that serves more than the probes.
type router interface {
	Routes() map[string]http.HandlerFunc
}

// RunWithProbes runs a program and, unless address is empty, serves /healthz, /readyz and /metrics for it.
func RunWithProbes(ctx context.Context, address string, program Program) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return program.Run(ctx) })
	if address != "" {
		group.Go(func() error { return serveProbes(ctx, address, program) })
	}
	return group.Wait()
}

func serveProbes(ctx context.Context, address string, program Program) error {
	mux := http.NewServeMux()
	live := func() error { return nil }
	if checker, ok := program.(liveChecker); ok {
		live = checker.Live
	}
	for pattern, check := range map[string]func() error{"GET /healthz": live, "GET /readyz": program.Ready} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		})
	}
	guard := program.Guard()
	mux.Handle("GET /metrics", guard.Protect(promhttp.HandlerFor(program.Metrics(), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})))
	if more, ok := program.(router); ok {
		for pattern, handler := range more.Routes() {
			mux.Handle(pattern, guard.Protect(handler))
		}
	}
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 5 * time.Second, MaxHeaderBytes: 32 << 10}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.ListenAndServe()
	if !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve probes: %w", err)
	}
	return nil
}
