//go:build e2e

package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

const checkpointPath = "/var/lib/kubelet/plugins/gpu.intel.com/checkpoint.json"

// checkpoint is what the release has stored of its claims and its changes to hardware. The types are the test's
// own, since the plugin's would drop a field from both sides of a comparison.
type checkpoint struct {
	Claims   map[string]object `json:"claims"`
	Expected map[string]object `json:"expected"`
	VFs      map[string]object `json:"vfs"`
	Rebound  map[string]object `json:"rebound"`
}

func readCheckpoint(f *framework.Framework) checkpoint {
	var file struct {
		State checkpoint `json:"state"`
	}
	f.Must(json.Unmarshal(f.LocalNode().ReadFile(checkpointPath), &file))
	return file.State
}

func (c checkpoint) without(claimUIDs ...string) checkpoint {
	c.Claims, c.Expected = maps.Clone(c.Claims), maps.Clone(c.Expected)
	for _, uid := range claimUIDs {
		delete(c.Claims, uid)
		delete(c.Expected, uid)
	}
	return c
}

// checkKept returns nil if all that the release has stored is still there, with expected claims as prepared ones.
func checkKept(old, now checkpoint) (err error) {
	if len(old.Claims) == 0 || len(old.VFs) == 0 || len(old.Rebound) == 0 {
		return fmt.Errorf("the release's checkpoint lacks claims, VFs or a binding to VFIO: %v", old)
	}
	for uid, claim := range old.Claims {
		err = errors.Join(err, checkContains("claims."+uid, claim, now.Claims[uid]))
	}
	for uid, claim := range old.Expected {
		// A plugin may mark one that has no CDI spec as not prepared in this boot.
		claim = maps.Clone(claim)
		delete(claim, "bootID")
		err = errors.Join(err, checkContains("expected."+uid, claim, now.Claims[uid]))
	}
	for uid, vfs := range old.VFs {
		err = errors.Join(err, checkContains("vfs."+uid, vfs, now.VFs[uid]))
	}
	for uid, binding := range old.Rebound {
		err = errors.Join(err, checkContains("rebound."+uid, binding, now.Rebound[uid]))
	}
	return err
}

func checkAbsent(claimUID string, c checkpoint) error {
	return framework.Differ("claim "+claimUID, nil, c.Claims[claimUID])
}
