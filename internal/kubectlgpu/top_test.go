package kubectlgpu

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// topServer has two plugins on node a, one that cannot be reached on b, and none on c.
func topServer(t *testing.T) string {
	plugin := func(name, node string) string {
		return fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"nodeName": %q}, "status": {"phase": "Running"}}`, name, node)
	}
	const pods = "/api/v1/namespaces/dra/pods"
	answers := map[string]string{
		"/api/v1/namespaces/dra/serviceaccounts/intel-gpu-dra-usage/token": `{"status": {"token": "secret"}}`,
		pods: `{"items": [` + plugin("new", "a") + "," + plugin("old", "a") + "," + plugin("far", "b") + "]}",
		"/apis/gpu.resource.intel.com/v1alpha2/namespaces/dra/gpuallocationstates": `{"items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "c"}}]}`,
		pods + "/new:8081/proxy/usage": `{"time": "2026-01-01T00:00:00Z", "uses": [
			{"namespace": "ml", "pod": "vf", "address": "03.1", "mode": "vf", "claims": ["v"], "askedMemoryBytes": 2097152, "askedMillicores": 250, "clients": 1, "memoryBytes": 1},
			{"namespace": "ml", "pod": "big", "address": "04.0", "mode": "shared", "claims": ["x\u001b"], "askedMemoryBytes": 1048576, "askedMillicores": 100, "clients": 2,
				"memoryBytes": 3145728, "over": true, "working": true, "engines": {"compute": {"busy": 0.4}, "copy": {"busy": 0.1}, "video": {}}},
			{"namespace": "web", "pod": "idle", "address": "04.0", "mode": "shared", "askedMillicores": 1, "memoryBytes": 0, "idleSince": "2025-12-31T21:45:00Z"}]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer, known := answers[r.URL.Path]; known && strings.Contains(r.URL.Path, "/proxy/") == (r.Header.Get(kube.TokenHeader) == "secret") {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte(answer))
		} else {
			http.Error(w, "no route", http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestTop(t *testing.T) {
	server := topServer(t)
	for args, want := range map[string]string{
		"-n ml": `POD NODE DEVICE MODE MEMORY (MiB) MILLICORES IDLE NOTE
			big a 04.0 shared 3/1 400/100 - over
			vf a 03.1 vf 1/2 ?/250 ? -`,
		"-A idle": `NAMESPACE POD NODE DEVICE MODE MEMORY (MiB) MILLICORES IDLE NOTE
			web idle a 04.0 shared 0/- 0/1 135m -`,
		"-n ml big -o wide": `POD NODE DEVICE MODE MEMORY (MiB) MILLICORES IDLE NOTE CLAIMS CLIENTS ENGINES AGE
			big a 04.0 shared 3/1 400/100 - over x� 2 compute=40%,copy=10% 7s`,
		"-n empty -o yaml": `nodes: - node: a time: "2026-01-01T00:00:00Z" uses: [] unanswered: b: no route c: it has no plugin`,
	} {
		t.Run(args, func(t *testing.T) {
			var out, warnings strings.Builder
			code := Run(t.Context(), genericiooptions.IOStreams{Out: &out, ErrOut: &warnings}, clocktesting.NewFakeClock(time.Date(2026, 1, 1, 0, 0, 7, 0, time.UTC)),
				append([]string{"top", "--kubeconfig", os.DevNull, "--server", server, "--driver-namespace", "dra"}, strings.Fields(args)...))
			const wantWarnings = "warning: node b did not answer: no route\nwarning: node c did not answer: it has no plugin\n"
			if diff := cmp.Diff(strings.Fields(want), strings.Fields(out.String())) + cmp.Diff(wantWarnings, warnings.String()); diff != "" || code != 0 {
				t.Error(code, diff)
			}
		})
	}
}
