package main

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// forward joins each connection accepted by listener to address in the network namespace netns.
func forward(listener net.Listener, netns *os.File, address string) error {
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer func() { _ = client.Close() }()
			server, err := dialIn(netns, address)
			if err != nil {
				slog.Error("Dropped a connection", "err", err)
				return
			}
			go copyThenClose(server, client)
			copyThenClose(client, server)
		}()
	}
}

// copyThenClose does not half-close, because TLS clients and servers make no use of it.
func copyThenClose(to, from net.Conn) {
	_, _ = io.Copy(to, from) // However the connection ends, its peers report it.
	_ = to.Close()
}

// dialIn relies on a socket staying in the namespace of the thread that created it.
func dialIn(netns *os.File, address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// Never unlocked, so that Go discards the thread instead of reusing it.
		runtime.LockOSThread()
		if err = unix.Setns(int(netns.Fd()), unix.CLONE_NEWNET); err != nil {
			err = fmt.Errorf("enter network namespace: %w", err)
			return
		}
		conn, err = net.Dial("tcp", address)
	}()
	<-done
	return conn, err
}
