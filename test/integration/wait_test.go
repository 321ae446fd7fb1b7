//go:build integration

package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// patience allows for a busy machine, and for the garbage collector to learn of our kinds.
const patience = 2 * time.Minute

// poll repeats check until it passes, and otherwise returns its last complaint.
func poll(ctx context.Context, check func() error) (last error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pace := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.5, Steps: 8}
	_ = pace.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	return last
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	assert.NoError(t, poll(t.Context(), check))
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func differs(want, got any) error {
	diff := gocmp.Diff(want, got, cmpopts.EquateEmpty())
	return unless(diff == "", "-want +got:\n%s", diff)
}

// refusedWith passes if err has the text, or if there is neither.
func refusedWith(text string, err error) error {
	if text == "" {
		return err
	}
	return unless(err != nil && strings.Contains(err.Error(), text), "got %v, want a refusal with %q", err, text)
}

func gone[T any](_ T, err error) error {
	return unless(apierrors.IsNotFound(err), "got %v, want not found", err)
}

func errorOf[T any](_ T, err error) error { return err }
