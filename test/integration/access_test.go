//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

func tokenOf(t *testing.T, namespace, account string, audiences ...string) string {
	t.Helper()
	request, err := shared.Core.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}, metav1.CreateOptions{})
	assert.NoError(t, err)
	return request.Status.Token
}

func TestMetricsAndUsageTakeATokenAndARight(t *testing.T) {
	t.Parallel()
	stranger, scraper := newTenant(t), newTenant(t)
	assert.NoError(t, post(shared.Clients, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", fmt.Sprintf(
		"{metadata: {name: %s}, roleRef: {kind: ClusterRole, name: intel-gpu-dra-metrics}, subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]}",
		scraper.namespace)).Do(t.Context()).Error())
	forTop := tokenOf(t, driverNamespace, "intel-gpu-dra-usage", kube.TokenAudience)
	for name, clients := range map[string]kube.Clients{"the plugin": shared.asPlugin("a"), "the controller": shared.asController()} {
		handler := kube.NewGuard(clients.Core, clock.RealClock{}).Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		for who, c := range map[string]struct {
			path, header, value string
			want                int
		}{
			"nobody":                       {"/metrics", "Accept", "*/*", http.StatusUnauthorized},
			"a made-up token":              {"/metrics", "Authorization", "Bearer x", http.StatusUnauthorized},
			"any pod":                      {"/metrics", "Authorization", "Bearer " + tokenOf(t, stranger.namespace, "default"), http.StatusForbidden},
			"any pod, as if it were top":   {"/usage", kube.TokenHeader, tokenOf(t, stranger.namespace, "default", kube.TokenAudience), http.StatusForbidden},
			"a scraper":                    {"/metrics", "Authorization", "Bearer " + tokenOf(t, scraper.namespace, "default"), http.StatusOK},
			"a scraper that wants the use": {"/usage", "Authorization", "Bearer " + tokenOf(t, scraper.namespace, "default"), http.StatusForbidden},
			"top":                          {"/usage", kube.TokenHeader, forTop, http.StatusOK},
			"top's token as a bearer's":    {"/usage", "Authorization", "Bearer " + forTop, http.StatusUnauthorized},
		} {
			request, response := httptest.NewRequest(http.MethodGet, c.path, nil), httptest.NewRecorder()
			request.Header.Set(c.header, c.value)
			if handler.ServeHTTP(response, request); response.Code != c.want {
				t.Errorf("%s answers %s with %d %s, want %d", name, who, response.Code, response.Body, c.want)
			}
		}
	}
}
