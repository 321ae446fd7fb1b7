package admission_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/quotawebhook/admission"
)

func TestReviews(t *testing.T) {
	judge := admission.Judge(func(_ context.Context, review admission.Review) error {
		if review.DryRun || review.ByKubernetes {
			return errors.New("no room for " + review.Claim.Name)
		}
		return nil
	})
	for name, c := range map[string]struct {
		body string
		code int
		want string
	}{
		"admits":                {`{"request": {"uid": "u", "object": {}}}`, http.StatusOK, `"uid":"u","allowed":true`},
		"passes on the refusal": {`{"request": {"dryRun": true, "object": {"metadata": {"name": "a"}}}}`, http.StatusOK, `"allowed":false,"status":{"metadata":{},"message":"no room for a"`},
		"knows the scheduler":   {`{"request": {"userInfo": {"username": "system:kube-scheduler"}, "object": {}}}`, http.StatusOK, `"allowed":false`},
		"needs a request":       {`{}`, http.StatusBadRequest, "it has no request"},
		"needs an object":       {`{"request": {}}`, http.StatusBadRequest, "not an AdmissionReview"},
		"needs JSON":            {"request:", http.StatusBadRequest, "not an AdmissionReview"},
		"has a limit":           {`{"kind": "` + strings.Repeat("a", 8<<20), http.StatusBadRequest, "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			answer := httptest.NewRecorder()
			judge.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(c.body)))
			if answer.Code != c.code || !strings.Contains(answer.Body.String(), c.want) {
				t.Errorf("got %d %s, want %d with %s", answer.Code, answer.Body, c.code, c.want)
			}
		})
	}
}

func TestServeSpeaksHTTP1AndFinishesTheReviewThatItHasBegun(t *testing.T) {
	// This one only lends its certificate, and a client that prefers HTTP/2.
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	assert.NoError(t, err)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() {
		served <- admission.Serve(ctx, listener, func() (*tls.Certificate, error) { return &lender.TLS.Certificates[0], nil }, func(review context.Context, _ admission.Review) error {
			stop()
			time.Sleep(50 * time.Millisecond)
			return review.Err()
		})
	}()

	response, err := lender.Client().Post("https://"+listener.Addr().String(), "application/json", strings.NewReader(`{"request": {"object": {}}}`))
	assert.NoError(t, err)
	body, err := io.ReadAll(response.Body)
	assert.NoError(t, errors.Join(err, response.Body.Close(), <-served))
	assert.Equal(t, "HTTP/1.1", response.Proto)
	assert.Equal(t, true, strings.Contains(string(body), `"allowed":true`))
}
