package fdinfo

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

// Backport reads the clients of Intel's i915 backport, which has them in sysfs and nothing in fdinfo.
// It is not safe for concurrent use.
type Backport struct {
	sysfs, procfs fs.FS
	clock         clock.Clock
	guard         *hang.Guard
	// owners is by PCI address, as of the last scan. A client can outlast the thread that it names.
	owners map[string]map[opener][]string
}

// opener is a client and its thread, which the kernel numbers as the host does.
type opener struct{ client, thread string }

// listing is what the clients of one GPU use.
type listing struct {
	byPod  map[string][]Client
	owners map[opener][]string
	// partial is true if any pod may have more.
	partial bool
}

// NewBackport returns a reader that has read nothing.
func NewBackport(sysfs, procfs fs.FS, clock clock.Clock) *Backport {
	return &Backport{sysfs: sysfs, procfs: procfs, clock: clock, guard: hang.NewGuard(clock)}
}

// Complete adds to the silent readings their clients on the GPUs at some addresses. One for which it
// finds none stays silent.
func (b *Backport) Complete(readings map[string]Reading, pods Pods, addresses []string) {
	silent := maps.Clone(readings)
	maps.DeleteFunc(silent, func(_ string, r Reading) bool { return !r.Silent })
	earlier := b.owners
	b.owners = map[string]map[opener][]string{}
	if len(silent) == 0 {
		return
	}
	for _, address := range addresses {
		found, err := hang.Call(b.guard, address, func() (listing, error) { return b.list(address, pods, earlier[address]), nil })
		b.owners[address] = found.owners
		for uid := range silent {
			reading := readings[uid]
			for _, client := range found.byPod[uid] {
				reading.Clients[client.ID], reading.Silent = client, false
			}
			reading.Partial = reading.Partial || found.partial || err != nil
			readings[uid] = reading
		}
	}
}

// list shares nothing with the reader that changes, since it may be left behind.
func (b *Backport) list(address string, pods Pods, earlier map[opener][]string) listing {
	found := listing{byPod: map[string][]Client{}, owners: map[opener][]string{}}
	dirs, _ := fs.Glob(b.sysfs, sysfs.Device(address, "drm/card*/clients"))
	if len(dirs) == 0 {
		return found
	}
	card, deadline := path.Dir(dirs[0]), b.clock.Now().Add(maxTime)
	engines, hasMemory := b.engines(card), sysfs.Exists(b.sysfs, path.Join(card, "lmem_total_bytes"))
	for _, id := range sysfs.Numbered(b.sysfs, dirs[0], "") {
		if b.clock.Now().After(deadline) {
			found.partial = true
			break
		}
		dir := path.Join(dirs[0], id)
		thread, err := sysfs.ReadString(b.sysfs, path.Join(dir, "pid"))
		if err != nil || strings.HasPrefix(thread, "<") {
			// It has been closed.
			continue
		}
		owners, known := earlier[opener{id, thread}]
		if !known {
			cgroups, err := fs.ReadFile(b.procfs, path.Join(thread, "cgroup"))
			if err != nil {
				found.partial = true
				continue
			}
			owners = Owners(string(cgroups))
		}
		found.owners[opener{id, thread}] = owners
		if uid := pods.of(owners); uid != "" {
			number, _ := strconv.ParseUint(id, 10, 64)
			found.byPod[uid] = append(found.byPod[uid], b.read(ID{address, number}, dir, engines, hasMemory))
		}
	}
	countImportsOnce(found.byPod)
	return found
}

// engines counts a GPU's engines by the number of their class.
func (b *Backport) engines(card string) map[uint64]uint64 {
	counts := map[uint64]uint64{}
	files, _ := fs.Glob(b.sysfs, path.Join(card, "engine/*/class"))
	for _, file := range files {
		if class, err := sysfs.ReadUint(b.sysfs, file); err == nil {
			counts[class]++
		}
	}
	return counts
}

// read leaves an integrated GPU's memory unknown: the files count only what can lie in VRAM.
func (b *Backport) read(id ID, dir string, engines map[uint64]uint64, hasMemory bool) Client {
	client := Client{ID: id, Engines: map[string]Engine{}}
	for class, name := range Classes() {
		busy, err := sysfs.ReadUint(b.sysfs, path.Join(dir, "busy", strconv.Itoa(class)))
		if err == nil && engines[uint64(class)] > 0 {
			client.Engines[name] = Engine{Busy: busy, Capacity: engines[uint64(class)]}
		}
	}
	resident := path.Join(dir, "total_device_memory_buffer_objects/prelim_resident_")
	created, createdErr := sysfs.ReadUint(b.sysfs, resident+"created_bytes")
	imported, err := sysfs.ReadUint(b.sysfs, resident+"imported_bytes")
	if hasMemory && cmp.Or(createdErr, err) == nil {
		client.Memory = &Memory{Private: created, Shared: imported}
	}
	return client
}

// countImportsOnce keeps of a client's imports only what no other client can have created. Unlike
// fdinfo, the backport does not tell a buffer's creator that it is shared.
func countImportsOnce(byPod map[string][]Client) {
	var created uint64
	var all []*Memory
	for _, client := range slices.Concat(slices.Collect(maps.Values(byPod))...) {
		if client.Memory != nil {
			created, all = created+client.Memory.Private, append(all, client.Memory)
		}
	}
	for _, memory := range all {
		memory.Shared -= min(memory.Shared, created-memory.Private)
	}
}
