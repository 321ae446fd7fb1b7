//go:build e2e

package framework

import (
	"errors"
	"path/filepath"
)

// Configure upgrades the chart with values given as to helm's --set. When the test's pods are gone,
// the earlier values and their offers come back.
func (f *Framework) Configure(values ...string) {
	f.t.Helper()
	before, err := f.offers()
	f.Must(err)
	restore, err := f.configure(values...)
	f.Must(err)
	f.undo = append(f.undo, func() error {
		if err := restore(); err != nil {
			return err
		}
		return poll("the earlier offers", func() error {
			now, err := f.offers()
			return errors.Join(err, Differ("offers", before, now))
		})
	})
}

func (c *Cluster) configure(values ...string) (restore func() error, err error) {
	if !c.local {
		return nil, errNotLocal
	}
	before, err := c.helm("", "get", "values", release, "-o", "json")
	if err != nil {
		return nil, err
	}
	return func() error { return c.upgrade(before) }, c.upgrade(before, values...)
}

func (c *Cluster) upgrade(base string, values ...string) error {
	args := []string{"upgrade", release, filepath.Join(c.Root, "deployments", "helm", release), "--wait", "--timeout", "4m", "--values", "-"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	_, err := c.helm(base, args...)
	return err
}

func (c *Cluster) helm(stdin string, args ...string) (string, error) {
	return c.run(stdin, "helm", append([]string{"--kubeconfig", c.kubeconfig, "-n", DriverNamespace}, args...)...)
}
