// Command access gives the local cluster its credentials, and the host a way into it.
//
// It listens on a free loopback port, writes every certificate and kubeconfig, and then forwards
// connections from that port to the API server, inside the cluster's network namespace.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
)

// apiServerIP is the first address of the service range, where pods look for the API server.
const apiServerIP = "10.96.0.1"

func main() {
	fmt.Fprintln(os.Stderr, "access:", run())
	os.Exit(1)
}

// run returns only when it fails.
func run() error {
	dir := flag.String("dir", "", "directory for the credentials; admin.kubeconfig is written last")
	namespace := flag.String("netns", "", "file of the cluster's network namespace")
	var nodes []node
	flag.Func("node", "NAME=ADDRESS of a node; may be repeated", func(value string) error {
		n, err := parseNode(value)
		nodes = append(nodes, n)
		return err
	})
	flag.Parse()
	if *dir == "" || *namespace == "" {
		return errors.New("-dir and -netns are required")
	}

	// Opened once, because a path under /proc can come to name another process.
	netns, err := os.Open(*namespace)
	if err != nil {
		return fmt.Errorf("open network namespace: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if err := writeCredentials(*dir, "https://"+listener.Addr().String(), nodes); err != nil {
		return err
	}
	return forward(listener, netns, net.JoinHostPort(apiServerIP, "443"))
}
