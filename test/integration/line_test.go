//go:build integration

package integration

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
)

// line is one program's connection to the API server, which a test can cut or tap.
type line struct {
	// tap, if it is set before the program starts, handles each request in place of next.
	tap func(request *http.Request, next http.RoundTripper) (*http.Response, error)

	mu sync.Mutex
	// up ends when the line is cut.
	up   context.Context
	down context.CancelFunc
}

func newLine() *line {
	l := &line{}
	l.mend()
	return l
}

// cut breaks the open watches too.
func (l *line) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down()
}

func (l *line) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.up, l.down = context.WithCancel(context.Background())
}

func (l *line) isCut() error {
	return unless(l.current().Err() != nil, "the line is not cut")
}

func (l *line) current() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.up
}

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func (l *line) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (response *http.Response, err error) {
		up := l.current()
		if up.Err() != nil {
			return nil, errRefused
		}
		ctx, cancel := context.WithCancel(request.Context())
		forget := context.AfterFunc(up, cancel)
		release := func() { forget(); cancel() }
		if request = request.WithContext(ctx); l.tap != nil {
			response, err = l.tap(request, next)
		} else {
			response, err = next.RoundTrip(request)
		}
		if err != nil {
			release()
			return nil, err
		}
		response.Body = releasingBody{response.Body, release}
		return response, nil
	})
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
