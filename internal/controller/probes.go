package controller

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// probes stands in for the manager's two servers, which cannot share a port.
type probes struct {
	live    healthz.Checker
	ready   map[string]healthz.Checker
	metrics prometheus.Gatherer
	guard   *kube.Guard
}

// require returns a flag without which the replica is not ready.
func (p *probes) require(name string) *atomic.Bool {
	flag := new(atomic.Bool)
	p.ready[name] = func(*http.Request) error {
		if !flag.Load() {
			return errors.New("not running")
		}
		return nil
	}
	return flag
}

func (p *probes) server(address string) *manager.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", http.StripPrefix("/healthz", &healthz.Handler{Checks: map[string]healthz.Checker{"reconcilers": p.live}}))
	mux.Handle("GET /readyz", http.StripPrefix("/readyz", &healthz.Handler{Checks: p.ready}))
	mux.Handle("GET /metrics", p.guard.Protect(promhttp.HandlerFor(p.metrics, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})))
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 5 * time.Second, MaxHeaderBytes: 32 << 10}
	return &manager.Server{Name: "probes", Server: server, ShutdownTimeout: new(time.Second)}
}

// webhookServer runs on every replica.
type webhookServer struct {
	ready *atomic.Bool
	serve func(ctx context.Context, serving func()) error
}

func (webhookServer) NeedLeaderElection() bool { return false }

func (s webhookServer) Start(ctx context.Context) error {
	defer s.ready.Store(false)
	return s.serve(ctx, func() { s.ready.Store(true) })
}
