//go:build e2e

package framework

import (
	"errors"
	"fmt"
	"os"
	"testing"
)

// MainAsInstalled is [Main] for a suite that must find the chart as it was installed.
func MainAsInstalled(m *testing.M) int {
	var err error
	if cluster, err = connect(); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		return 1
	}
	return m.Run()
}

// Upgrade replaces another release with the working tree's chart, as docs/installation.md says, and with further
// values given as to helm's --set. The simulator's pod stays, as a kernel would.
func (f *Framework) Upgrade(values ...string) {
	f.t.Helper()
	kubectl := func(args ...string) {
		f.t.Helper()
		_, err := f.Kubectl(append([]string{"-n", DriverNamespace}, args...)...)
		f.Must(err)
	}
	kubectl("patch", "daemonset", Release+"-"+string(simulator), "--patch", `{"spec":{"updateStrategy":{"type":"OnDelete"}}}`)

	// With --wait, helm would wait for a new simulator too.
	args := []string{"upgrade", Release, f.chart(), "--reset-then-reuse-values"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	_, err := f.Helm(args...)
	f.Must(err)
	kubectl("rollout", "status", "--timeout", "4m", "deployment/"+controllerName, "daemonset/"+Release+"-"+string(Plugin))
	f.Eventually("the old pods of the driver to go", func() error {
		plugins, pluginErr := f.podsOf(Plugin)
		controllers, controllerErr := f.podsOf(Controller)
		for _, pod := range append(plugins, controllers...) {
			if pod.DeletionTimestamp != nil {
				return fmt.Errorf("%s is still there", pod.Name)
			}
		}
		return errors.Join(pluginErr, controllerErr)
	})
}
