//go:build e2e

package framework

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Configure upgrades the chart with values given as to helm's --set. When the test's pods are gone,
// the earlier values and their offers come back.
func (f *Framework) Configure(values ...string) {
	f.t.Helper()
	f.Must(f.TryConfigure(values...))
}

// TryConfigure is Configure for values that the chart may refuse.
func (f *Framework) TryConfigure(values ...string) error {
	return f.install(f.chart(), f.saveValues(), values...)
}

// StartConfiguring is Configure for values with which the driver will not get ready.
func (f *Framework) StartConfiguring(values ...string) {
	f.t.Helper()
	_, err := f.helm(f.saveValues(), upgradeArgs(f.chart(), values)...)
	f.Must(err)
}

// Install is Configure with another chart. It returns a function that installs that chart again.
func (f *Framework) Install(chart string, values ...string) (again func()) {
	f.t.Helper()
	base := f.saveValues()
	again = func() { f.Must(f.install(chart, base, values...)) }
	again()
	return again
}

// EditChart returns a copy of the chart in which some text of a file is replaced.
func (f *Framework) EditChart(file, text, replacement string) string {
	f.t.Helper()
	chart := f.t.TempDir()
	f.Must(os.CopyFS(chart, os.DirFS(f.chart())))
	content, err := os.ReadFile(filepath.Join(chart, file))
	if err == nil && !strings.Contains(string(content), text) {
		err = fmt.Errorf("%s does not contain %q", file, text)
	}
	f.Must(err)
	f.Must(os.WriteFile(filepath.Join(chart, file), []byte(strings.Replace(string(content), text, replacement, 1)), 0o600))
	return chart
}

// saveValues returns the release's values, and has those that the test began with restored when it ends.
func (f *Framework) saveValues() string {
	f.t.Helper()
	values, valuesErr := f.values()
	before, offersErr := f.offers()
	f.Must(errors.Join(valuesErr, offersErr))
	if f.reconfigured {
		return values
	}
	f.reconfigured = true
	f.undo = append(f.undo, func() error {
		if err := f.install(f.chart(), values); err != nil {
			return err
		}
		return f.awaitOffers(before)
	})
	return values
}

func (c *Cluster) values() (string, error) {
	if !c.local {
		return "", errNotLocal
	}
	return c.helm("", "get", "values", Release, "-o", "json")
}

func (c *Cluster) chart() string {
	return filepath.Join(c.Root, "deployments", "helm", Release)
}

// install also waits for the old plugin to go, which helm does not.
func (c *Cluster) install(chart, base string, values ...string) error {
	if _, err := c.helm(base, slices.Concat(upgradeArgs(chart, values), []string{"--wait", "--timeout", "4m"})...); err != nil {
		return err
	}
	return poll("one plugin to be left", func() error {
		pods, err := c.podsOf(Plugin)
		return errors.Join(err, Differ("number of pods", 1, len(pods)))
	})
}

func upgradeArgs(chart string, values []string) []string {
	args := []string{"upgrade", "--install", Release, chart, "--values", "-"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	return args
}

// Helm runs helm in the driver's namespace.
func (c *Cluster) Helm(args ...string) (string, error) { return c.helm("", args...) }

func (c *Cluster) helm(stdin string, args ...string) (string, error) {
	return c.run(stdin, "helm", append([]string{"--kubeconfig", c.kubeconfig, "-n", DriverNamespace}, args...)...)
}
