package admission_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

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
