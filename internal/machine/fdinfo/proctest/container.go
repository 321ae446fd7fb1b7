package proctest

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// InBareContainer returns the cgroup file of a container's process without cgroupsPerQOS.
func InBareContainer() string { return "0::/k8s.io/" + strings.Repeat("c", 64) + "\n" }

// Contain gives a process the mounts of one of a pod's containers, and a directory in its /dev.
func (p Tree) Contain(pid int, podUID, devDir string) {
	p.t.Helper()
	dir := filepath.Join(p.Root, strconv.Itoa(pid))
	mounts := "910 890 8:1 /var/lib/kubelet/pods/" + podUID + "/containers/main/0a1b2c3d /dev/termination-log rw,relatime - ext4 /dev/sda1 rw\n"
	assert.NoError(p.t, errors.Join(os.MkdirAll(filepath.Join(dir, "root/dev", devDir), 0o700), os.WriteFile(filepath.Join(dir, "mountinfo"), []byte(mounts), 0o600)))
}
