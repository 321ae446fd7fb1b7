package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// Client talks to a running simulator.
type Client struct{ http http.Client }

// NewClient returns a client of the simulator that serves dir.
func NewClient(dir string) *Client {
	return &Client{http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", SocketPath(dir))
		},
	}}}
}

// Wait returns once the simulator answers, or when ctx ends.
func (c *Client) Wait(ctx context.Context) error {
	var cause error
	err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err := c.Status(ctx)
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("give up waiting: %w", cause)
	}
	return nil
}

// Status returns the state of the machine.
func (c *Client) Status(ctx context.Context) (sim.Status, error) {
	var status sim.Status
	reply, err := c.call(ctx, http.MethodGet, "/status", nil)
	if err != nil {
		return status, err
	}
	if err := json.Unmarshal(reply, &status); err != nil {
		return status, fmt.Errorf("decode status: %w", err)
	}
	return status, nil
}

// Inject is sim.Kernel.Inject.
func (c *Client) Inject(ctx context.Context, f sim.Fault) error { return c.post(ctx, "/inject", f) }

// Clear is sim.Kernel.Clear.
func (c *Client) Clear(ctx context.Context, f sim.Fault) error { return c.post(ctx, "/clear", f) }

// Reboot is sim.Kernel.Reboot.
func (c *Client) Reboot(ctx context.Context) error {
	_, err := c.call(ctx, http.MethodPost, "/reboot", nil)
	return err
}

// OfferDMem is sim.Kernel.OfferDMem.
func (c *Client) OfferDMem(ctx context.Context, on bool) error {
	path := "/dmem/off"
	if on {
		path = "/dmem/on"
	}
	_, err := c.call(ctx, http.MethodPost, path, nil)
	return err
}

func (c *Client) post(ctx context.Context, path string, f sim.Fault) error {
	body, err := json.Marshal(f)
	if err != nil {
		return fmt.Errorf("encode fault: %w", err)
	}
	_, err = c.call(ctx, http.MethodPost, path, body)
	return err
}

func (c *Client) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://gpu-sim"+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("build request: %w", err)
	}
	response, err := c.http.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		// The URL is made up, and would only confuse.
		err = urlErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("reach the simulator: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("read the simulator's reply: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(string(bytes.TrimSpace(reply)))
	}
	return reply, nil
}
