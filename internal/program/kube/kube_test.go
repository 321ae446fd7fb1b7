package kube_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

func parse(t *testing.T, args ...string) *kube.Flags {
	t.Helper()
	flags, set := &kube.Flags{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.AddTo(set)
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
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
	if _, err := flags.Clients(); err == nil || !strings.Contains(err.Error(), path) {
		t.Fatalf("got %v, want the missing file named", err)
	}

	config := "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: '" + server.URL + "'}}]"
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	clients, err := flags.Clients()
	if err != nil {
		t.Fatal(err)
	}
	if info, err := clients.GPU.Discovery().ServerVersion(); err != nil || info.GitVersion != "v9" {
		t.Errorf("got %v, %v; want the server's version", info, err)
	}
}
