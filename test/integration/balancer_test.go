//go:build integration

package integration

import (
	"context"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/quotawebhook"
)

// balancer stands in for the quota's Service: it gives connections to the running replicas in turn.
type balancer struct {
	net.Listener
	mu       sync.Mutex
	replicas []*replicaListener
}

type replicaListener struct {
	net.Listener
	accepted atomic.Int32
}

func listenLocally() net.Listener {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	return listener
}

func newBalancer() *balancer {
	b := &balancer{Listener: listenLocally()}
	go func() {
		for client, err := b.Accept(); err == nil; client, err = b.Accept() {
			go b.relay(client)
		}
	}()
	return b
}

func (b *balancer) join() quotawebhook.Webhook {
	b.mu.Lock()
	defer b.mu.Unlock()
	replica := &replicaListener{Listener: listenLocally()}
	b.replicas = append(b.replicas, replica)
	return quotawebhook.Webhook{Listener: replica, URL: &url.URL{Scheme: "https", Host: b.Addr().String()}}
}

// dial returns nil if no replica listens.
func (b *balancer) dial() net.Conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.replicas) > 0 {
		next := b.replicas[0]
		b.replicas = slices.Delete(b.replicas, 0, 1)
		if server, err := new(net.Dialer).DialContext(context.Background(), "tcp", next.Addr().String()); err == nil {
			b.replicas = append(b.replicas, next)
			next.accepted.Add(1)
			return server
		}
	}
	return nil
}

func (b *balancer) relay(client net.Conn) {
	defer func() { _ = client.Close() }()
	server := b.dial()
	if server == nil {
		return
	}
	go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
	_, _ = io.Copy(client, server)
}
