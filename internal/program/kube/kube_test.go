package kube_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

func parse(t *testing.T, args ...string) *kube.Flags {
	t.Helper()
	flags, set := &kube.Flags{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.AddTo(set)
	assert.NoError(t, set.Parse(args))
	return flags
}

func TestTheNamespaceComesFromTheFlagOrThePod(t *testing.T) {
	for want, c := range map[string]struct {
		environment string
		args        []string
	}{
		"intel-gpu-dra": {},
		"pod":           {environment: "pod"},
		"flag":          {environment: "pod", args: []string{"--namespace=flag"}},
	} {
		t.Setenv("POD_NAMESPACE", c.environment)
		if got := parse(t, c.args...).Namespace; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestClientsFollowTheKubeconfigFlag(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"gitVersion": "v9"}`) }))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	flags := parse(t, "--kubeconfig="+path)
	_, err := flags.Clients()
	assert.ErrorContains(t, err, path)

	config := "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: '" + server.URL + "'}}]"
	assert.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	clients, err := flags.Clients()
	assert.NoError(t, err)
	if info, err := clients.GPU.Discovery().ServerVersion(); err != nil || info.GitVersion != "v9" {
		t.Errorf("got %v, %v; want the server's version", info, err)
	}
}
