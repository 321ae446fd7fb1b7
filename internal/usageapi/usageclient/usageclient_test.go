package usageclient

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestANodesAnswerIsBoundedAndNotFollowed(t *testing.T) {
	const pods = "/api/v1/namespaces/dra/pods/"
	answer := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte(body))
		}
	}
	mux := http.NewServeMux()
	mux.Handle("POST /", answer(`{"status": {"token": "secret"}}`))
	mux.Handle("GET "+pods+"sound:8081/proxy/usage", answer(`{"node": "another", "uses": [{}]}`))
	mux.Handle("GET "+pods+"endless:8081/proxy/usage", answer(strings.Repeat(" ", maxAnswer)+"{}"))
	mux.Handle("GET "+pods+"moved:8081/proxy/usage", http.RedirectHandler(pods+"sound:8081/proxy/usage", http.StatusFound))
	server := httptest.NewServer(mux)
	defer server.Close()
	client, err := New(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}), "dra")
	assert.NoError(t, err)
	plugin := func(name string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: "a"}, Status: corev1.PodStatus{Phase: corev1.PodRunning}}
	}

	report, err := client.Ask(t.Context(), plugin("sound"))
	assert.NoError(t, err)
	assert.Equal(t, "a", report.Node)
	_, err = client.Ask(t.Context(), plugin("endless"))
	assert.ErrorContains(t, err, "too large")
	_, err = client.Ask(t.Context(), plugin("moved"))
	assert.ErrorContains(t, err, "Found")
}
