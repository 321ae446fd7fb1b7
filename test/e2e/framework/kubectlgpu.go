//go:build e2e

package framework

import (
	"errors"
	"fmt"
	"regexp"
)

// KubectlGPU runs "kubectl gpu" in the test's namespace. kubectl finds the plugin on PATH.
func (f *Framework) KubectlGPU(args ...string) (string, error) {
	return f.run("", "kubectl", append([]string{"gpu", "--kubeconfig", f.kubeconfig, "-n", f.Namespace}, args...)...)
}

// AwaitOutput waits until "kubectl gpu" succeeds with an output that matches a regular expression.
func (f *Framework) AwaitOutput(pattern string, args ...string) {
	f.t.Helper()
	f.Eventually(fmt.Sprintf("kubectl gpu %v to print %s", args, pattern), func() error {
		out, err := f.KubectlGPU(args...)
		if err == nil && !regexp.MustCompile(pattern).MatchString(out) {
			return errors.New("it prints\n" + out)
		}
		return err
	})
}
