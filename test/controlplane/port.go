package controlplane

import (
	"errors"
	"fmt"
	"syscall"
)

// reservePort returns a free loopback port, which stays reserved until Stop.
//
// The socket is bound but does not listen. Linux then hands the port to no one else, yet lets a
// server that sets SO_REUSEADDR, as Go servers do, listen on it. Control planes that start in
// parallel therefore cannot take each other's ports.
func (cp *ControlPlane) reservePort() (int, error) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("open socket: %w", err)
	}
	cp.sockets = append(cp.sockets, socket)
	if err := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return 0, fmt.Errorf("set SO_REUSEADDR: %w", err)
	}
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, fmt.Errorf("bind a loopback port: %w", err)
	}
	address, err := syscall.Getsockname(socket)
	if err != nil {
		return 0, fmt.Errorf("read socket address: %w", err)
	}
	inet, ok := address.(*syscall.SockaddrInet4)
	if !ok {
		return 0, errors.New("read socket address: not IPv4")
	}
	return inet.Port, nil
}

// ReserveAddress returns a loopback address for a Go server of the test's own, reserved until Stop.
func (cp *ControlPlane) ReserveAddress() (string, error) {
	port, err := cp.reservePort()
	return fmt.Sprintf("127.0.0.1:%d", port), err
}
