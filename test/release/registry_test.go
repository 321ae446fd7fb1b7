//go:build e2e

package release

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

const user, password = "releaser", "not-a-secret"

// privateRegistry wants a password for everything.
type privateRegistry struct {
	handler http.Handler
	// host is a name that Helm, crane and containerd all reach with no DNS and no TLS.
	host, address string
}

func startRegistry(t *testing.T) privateRegistry {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u, p, _ := r.BasicAuth(); u != user || p != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	})
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	address := server.Listener.Addr().String()
	return privateRegistry{handler: handler, address: address, host: strings.Replace(address, "127.0.0.1", "localhost", 1)}
}

// serveOnNode makes the registry answer at the same address in the node's network namespace.
func (r privateRegistry) serveOnNode(c cluster) {
	c.t.Helper()
	netns, err := os.Open(c.repository.run("bash", "-c", "source hack/cluster/lib.sh && proc_of node-1") + "/ns/net")
	assert.NoError(c.t, err)
	defer func() { _ = netns.Close() }()

	server := &httptest.Server{Config: &http.Server{Handler: r.handler}}
	var thread errgroup.Group
	thread.Go(func() (err error) {
		// Never unlocked, so that Go discards the thread. The socket stays in the namespace.
		runtime.LockOSThread()
		if err = unix.Setns(int(netns.Fd()), unix.CLONE_NEWNET); err == nil {
			server.Listener, err = net.Listen("tcp", r.address)
		}
		return err
	})
	assert.NoError(c.t, thread.Wait())
	server.Start()
	c.t.Cleanup(server.Close)
}
