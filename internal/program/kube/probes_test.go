package kube_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// program is ready once started is closed, and ends with what it is sent.
type program struct {
	started chan struct{}
	end     chan error
}

func (p program) Run(ctx context.Context) error {
	select {
	case err := <-p.end:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (p program) Ready() error {
	select {
	case <-p.started:
		return nil
	default:
		return errors.New("starting")
	}
}

func (program) Metrics() prometheus.Gatherer { return prometheus.NewRegistry() }

func (program) Guard() *kube.Guard { return kube.NewGuard(nil, clock.RealClock{}) }

// heldAddress returns a loopback address that only this test's server can listen on: a bound socket
// that does not listen keeps the port from being handed out.
func heldAddress(t *testing.T) string {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	assert.NoError(t, err)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	setup := errors.Join(
		syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	assert.NoError(t, errors.Join(setup, err))
	return "127.0.0.1:" + strconv.Itoa(bound.(*syscall.SockaddrInet4).Port)
}

func awaitAnswer(t *testing.T, url, want string) {
	t.Helper()
	var got string
	if wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		if response, err := http.Get(url); err == nil {
			body, _ := io.ReadAll(response.Body)
			_ = response.Body.Close()
			got = fmt.Sprintf("%d %s", response.StatusCode, body)
		}
		return got == want, nil
	}) != nil {
		t.Fatalf("%s answers %q, want %q", url, got, want)
	}
}

func TestProbesFollowTheProgram(t *testing.T) {
	p, address, result := program{make(chan struct{}), make(chan error)}, heldAddress(t), make(chan error, 1)
	go func() { result <- kube.RunWithProbes(t.Context(), address, p) }()
	awaitAnswer(t, "http://"+address+"/healthz", "200 ")
	awaitAnswer(t, "http://"+address+"/readyz", "503 starting\n")
	close(p.started)
	awaitAnswer(t, "http://"+address+"/readyz", "200 ")
	awaitAnswer(t, "http://"+address+"/metrics", "401 this needs a bearer token\n")

	p.end <- io.ErrUnexpectedEOF
	if err := <-result; !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want the program's error", err)
	}
}

func TestAPortInUseEndsTheProgram(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	if err := kube.RunWithProbes(t.Context(), other.Listener.Addr().String(), program{}); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("got %v, want the address in use", err)
	}
}

type stuckProgram struct{ program }

func (stuckProgram) Live() error { return errors.New("stuck") }

func TestAStuckProgramFailsItsLivenessProbe(t *testing.T) {
	address := heldAddress(t)
	go func() { _ = kube.RunWithProbes(t.Context(), address, stuckProgram{}) }()
	awaitAnswer(t, "http://"+address+"/healthz", "503 stuck\n")
}
