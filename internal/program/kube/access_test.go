package kube_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

func TestAGuardAsksTheAPIServerSparingly(t *testing.T) {
	client, now := fake.NewClientset(), clocktesting.NewFakeClock(time.Unix(1, 0))
	client.PrependReactor("create", "tokenreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
		review := action.(clienttesting.CreateAction).GetObject().(*authenticationv1.TokenReview)
		review.Status.Authenticated = review.Spec.Token == "good"
		return true, review, nil
	})
	client.PrependReactor("create", "subjectaccessreviews", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, &authorizationv1.SubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}, nil
	})
	handler := kube.NewGuard(client, now).Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	// ask returns how often each status came, and how many requests the API server got.
	ask := func(times int, address, token string) (map[int]int, int) {
		client.ClearActions()
		statuses := map[int]int{}
		for range times {
			request, response := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
			request.RemoteAddr = address + ":1"
			request.Header.Set("Authorization", "Bearer "+token)
			handler.ServeHTTP(response, request)
			statuses[response.Code]++
		}
		return statuses, len(client.Actions())
	}
	statuses, reviews := ask(100, "192.0.2.1", "bad")
	assert.Equal(t, map[int]int{http.StatusUnauthorized: 20, http.StatusTooManyRequests: 80}, statuses)
	assert.Equal(t, 20, reviews)
	for range 2 {
		statuses, reviews = ask(100, "192.0.2.2", "good")
		assert.Equal(t, map[int]int{http.StatusOK: 100}, statuses)
		assert.Equal(t, 2, reviews)
		now.Step(time.Minute + 1)
	}
}
