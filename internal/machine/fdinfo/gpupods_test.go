package fdinfo_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
)

func TestPodsWithGPUs(t *testing.T) {
	const uid = "aaaaaaaa-0000-0000-0000-000000000000"
	for name, c := range map[string]struct {
		cgroups, mountsOf, dev string
		found                  bool
	}{
		"a container with DRM nodes":      {proctest.InPod(uid), "", "dri", true},
		"a VM":                            {proctest.InPod(uid), "", "vfio", true},
		"a pod without cgroupsPerQOS":     {proctest.InBareContainer(), uid, "dri", true},
		"a container without a GPU":       {proctest.InPod(uid), uid, "shm", false},
		"a container of no pod":           {proctest.InBareContainer(), "", "dri", false},
		"a static pod":                    {proctest.InPod(strings.Repeat("a", 32)), "", "dri", false},
		"a pod of a cluster in Docker":    {"0::/system.slice/docker-" + strings.Repeat("d", 64) + ".scope/kubepods/pod" + uid + "/c\n", uid, "dri", false},
		"a process of the machine itself": {"0::/system.slice/kubelet.service\n", uid, "dri", false},
	} {
		t.Run(name, func(t *testing.T) {
			tree := proctest.New(t)
			tree.Set(1, c.cgroups)
			tree.Contain(1, c.mountsOf, c.dev)
			pods, err := tree.PodsWithGPUs()
			assert.NoError(t, err)
			assert.Equal(t, map[bool]sets.Set[string]{true: sets.New(uid), false: {}}[c.found], pods)
		})
	}
}
