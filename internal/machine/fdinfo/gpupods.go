package fdinfo

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// terminationLog is the file in a pod's directory that the kubelet mounts into each of its containers.
var terminationLog = regexp.MustCompile(`/([0-9a-f-]{36})/containers/[^/ ]+/[0-9a-f]{8}(?://deleted)? `)

// PodsWithGPUs returns the UIDs of the pods that have a process which may have a GPU's nodes. Without
// the right to look into containers, that is any process. It leaves out static pods whose UID is a
// hash, and the pods of a cluster that itself runs in a container.
func (p Procfs) PodsWithGPUs() (sets.Set[string], error) {
	entries, err := os.ReadDir(p.Root)
	if err != nil {
		return nil, fmt.Errorf("read the processes: %w", err)
	}
	pods := sets.New[string]()
	for _, entry := range entries {
		name := entry.Name()
		if name[0] >= '0' && name[0] <= '9' {
			uid := podWithGPU(filepath.Join(p.Root, name))
			if len(uid) == uuidLength {
				pods.Insert(uid)
			}
		}
	}
	return pods, nil
}

func podWithGPU(process string) string {
	cgroups, _ := os.ReadFile(filepath.Join(process, "cgroup"))
	owners := Owners(string(cgroups))
	mayHave := func(dir string) bool {
		_, err := os.Lstat(filepath.Join(process, "root/dev", dir))
		return !isGone(err)
	}
	if len(owners) != 1 || !slices.ContainsFunc([]string{"dri", "vfio"}, mayHave) {
		return ""
	}
	if len(owners[0]) != containerIDLength {
		return owners[0]
	}
	// Without cgroupsPerQOS, pods have no cgroups of their own.
	mounts, _ := os.ReadFile(filepath.Join(process, "mountinfo"))
	if found := terminationLog.FindSubmatch(mounts); found != nil {
		return string(found[1])
	}
	return ""
}
