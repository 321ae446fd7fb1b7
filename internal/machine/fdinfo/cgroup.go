package fdinfo

import "strings"

const (
	containerIDLength = 64
	// A static pod has a hash in place of a UUID.
	hashLength, uuidLength = 32, 36
)

// Owners returns the container IDs and the pod UID in /proc/PID/cgroup, outermost first. A tenant may
// be able to name the cgroups below its own, so nothing below a pod's counts, and the first known
// name is the one to believe.
func Owners(cgroups string) []string {
	for line := range strings.Lines(cgroups) {
		_, path, _ := strings.Cut(strings.TrimSpace(line), ":/")
		var owners []string
		for name := range strings.SplitSeq(path, "/") {
			if uid, isPod := podUID(name); isPod {
				return append(owners, uid)
			}
			if id, isContainer := containerID(name); isContainer {
				owners = append(owners, id)
			}
		}
		if owners != nil {
			return owners
		}
	}
	return nil
}

// podUID reads podUID, kubepods-burstable-podUID.slice, and that slice with :RUNTIME:ID after it.
func podUID(name string) (string, bool) {
	uid, isPod := strings.CutPrefix(name, "pod")
	if slice, _, isSlice := strings.Cut(name, ".slice"); isSlice {
		_, uid, isPod = strings.Cut(slice, "-pod")
		uid = strings.ReplaceAll(uid, "_", "-")
	}
	return strings.Clone(uid), isPod && (len(uid) == hashLength || len(uid) == uuidLength) && isHex(strings.ReplaceAll(uid, "-", ""))
}

// containerID reads ID, crio-ID, and either with a runtime's prefix or with .scope.
func containerID(name string) (string, bool) {
	name = strings.TrimSuffix(name, ".scope")
	id := name[strings.LastIndexAny(name, "-:")+1:]
	return strings.Clone(id), len(id) == containerIDLength && isHex(id)
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }
