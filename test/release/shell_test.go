//go:build e2e

// Package release tests the files of a release as their users get them. hack/test-release.sh runs it.
package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

const (
	module = "github.com/intelgpudra/intel-gpu-dra"
	// Not the chart's version, so that whatever misses the stamp shows.
	version      = "0.98.7-test.1"
	prefix       = "intel-gpu-dra-" + version
	hostPlatform = "linux/" + runtime.GOARCH
)

// shell runs commands in a directory, with some variables added to the test's own.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// checkout returns a shell in the repository's root.
func checkout(t *testing.T) shell {
	t.Helper()
	root, err := filepath.Abs("../..")
	assert.NoError(t, err)
	// A variable given to make would otherwise reach the make that a test runs.
	return shell{t: t, dir: root}.with("MAKEFLAGS=", "VERSION=", "REGISTRY=", "DOWNLOAD_URL=", "PLATFORMS=", "PLAIN_HTTP=")
}

func (s shell) in(dir string) shell {
	s.dir = dir
	return s
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) path(elements ...string) string {
	return filepath.Join(s.dir, filepath.Join(elements...))
}

// try goes through env, which finds the program on the shell's PATH and not on the test's.
func (s shell) try(command ...string) (string, error) {
	process := exec.Command("env", command...)
	process.Dir = s.dir
	process.Env = append(process.Environ(), s.env...)
	output, err := process.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (s shell) run(command ...string) string {
	s.t.Helper()
	output, err := s.try(command...)
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, output)
	}
	return output
}

// expect runs a command that must print want.
func (s shell) expect(want string, command ...string) {
	s.t.Helper()
	if output := s.run(command...); !strings.Contains(output, want) {
		s.t.Errorf("%s did not print %q:\n%s", strings.Join(command, " "), want, output)
	}
}

// expectRefusal runs a command that must fail, and print want.
func (s shell) expectRefusal(want string, command ...string) {
	s.t.Helper()
	if output, err := s.try(command...); err == nil || !strings.Contains(output, want) {
		s.t.Errorf("%s should fail with %q, but gave %v:\n%s", strings.Join(command, " "), want, err, output)
	}
}

func (s shell) read(name string) []byte {
	s.t.Helper()
	content, err := os.ReadFile(s.path(name))
	assert.NoError(s.t, err)
	return content
}

// dist builds a release in a checkout, and returns a shell in a directory outside it that has the files.
func (s shell) dist(settings ...string) shell {
	s.t.Helper()
	s.run(append([]string{"make", "dist", "VERSION=" + version}, settings...)...)
	return s.takeRelease()
}

func (s shell) takeRelease() shell {
	s.t.Helper()
	dir := filepath.Join(s.t.TempDir(), "release")
	s.run("mv", s.path("dist", version), dir)
	return s.in(dir)
}

// clone returns a shell in a new clone of the checkout's last commit.
func (s shell) clone(name string) shell {
	s.t.Helper()
	dir := filepath.Join(s.t.TempDir(), name)
	// Under sudo, the checkout belongs to another user.
	s.run("git", "clone", "--quiet", "--upload-pack", "git -c safe.directory='*' upload-pack", "file://"+s.dir, dir)
	return s.in(dir)
}
