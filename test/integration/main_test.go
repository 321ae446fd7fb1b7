//go:build integration

package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

// shared is the cluster of nearly all tests. Each has a namespace and nodes of its own there.
var shared *cluster

// leader is the controller of shared. Only a test that is not parallel may replace it.
var leader *program

// asOnOpenShift makes owners harder to change than they are by default.
const asOnOpenShift = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of processors is a poor default.
	_ = flag.Set("test.parallel", "8")
	if err := runOnSharedCluster(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOnSharedCluster(m *testing.M) (err error) {
	if shared, err = startCluster(context.Background(), controlplane.Options{APIServerFlags: []string{asOnOpenShift}}); err != nil {
		return err
	}
	defer shared.Stop()
	leader = startController("first", steadyLease)
	m.Run()
	return leader.stop()
}
