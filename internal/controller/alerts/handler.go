package alerts

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"
)

const (
	path    = "/alertmanager/api/v1/alerts"
	maxBody = 1 << 20
	// writeTimeout turns an API server that hangs into a reply that Alertmanager retries.
	writeTimeout = 30 * time.Second
	// parallelNodes leaves most of the client's rate limit to reservations.
	parallelNodes = 8
)

type handler struct {
	token  tokenSource
	filter filter
	store  *store
}

func newHandler(token tokenSource, f filter, s *store) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+path, &handler{token: token, filter: f, store: s})
	return mux
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	logger := klog.FromContext(r.Context())
	token, err := h.token()
	if err != nil {
		logger.Error(err, "Reading the alert webhook's token failed")
	}
	if err != nil || !hasToken(r.Header.Get("Authorization"), token) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "the bearer token is missing or wrong", http.StatusUnauthorized)
		return
	}
	n, status, err := h.read(w, r)
	if err != nil {
		http.Error(w, err.Error(), status)
		return
	}
	alerts, dropped := n.byNode(h.filter, h.store.clock.Now())
	logDropped(logger, dropped)
	if err := h.apply(r.Context(), alerts); err != nil {
		logger.Error(err, "Recording alerts failed")
		http.Error(w, "the alerts could not be recorded; try again", http.StatusServiceUnavailable)
	}
}

// read returns the notification, or the status with which to refuse it.
func (h *handler) read(w http.ResponseWriter, r *http.Request) (notification, int, error) {
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return notification{}, http.StatusUnsupportedMediaType, errors.New("the content type must be application/json")
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return notification{}, http.StatusRequestEntityTooLarge, errors.New("the notification is over 1 MiB; group alerts by node")
	}
	if err != nil {
		return notification{}, http.StatusBadRequest, err
	}
	n, err := parse(body)
	if err == nil {
		err = h.filter.checkGroup(n.GroupLabels)
	}
	return n, http.StatusBadRequest, err
}

// apply carries on past a node that fails, so that it cannot hold back the others' alerts.
func (h *handler) apply(ctx context.Context, byNode map[string][]alert) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(parallelNodes)
	for node, alerts := range byNode {
		group.Go(func() error { return h.store.apply(ctx, node, alerts) })
	}
	return group.Wait()
}
