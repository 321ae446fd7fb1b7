package fdinfo

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
)

// DRMMajor is the major number of DRM's device nodes.
const DRMMajor = 226

// These bound what one pod can make a scan cost.
const (
	maxDescriptors = 32768
	// The kernel walks all of a client's buffers for each read of its fdinfo.
	maxGPUDescriptors = 1024
	maxTime           = time.Second
)

// recheckEvery is the number of scans after which a process's cgroup is read again, in case it has moved.
const recheckEvery = 40

// Each process of a wanted pod costs some ten system calls in every scan. With more than easyLoad of
// them scans are spread out, though not so far that a tenant could stop them.
const easyLoad, maxSlowdown = 1000, 5

// Procfs is a proc file system that shows the host's processes.
type Procfs struct {
	Root string
	// Major is that of the GPUs' device nodes.
	Major uint32
}

// Reading is what one pod has open.
type Reading struct {
	Clients map[ID]Client
	// Partial is true if the pod may have more: it has too many descriptors, or some could not be read.
	Partial bool
	// Silent is true if the pod has a GPU open whose driver says nothing in fdinfo.
	Silent bool
}

// Pods maps pod UIDs and container IDs to the UID of a pod to read, or to "" for any other pod.
type Pods map[string]string

func (p Pods) of(owners []string) string {
	for _, name := range owners {
		if uid, known := p[name]; known {
			return uid
		}
	}
	return ""
}

func (p Pods) anyWanted() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p)), func(uid string) bool { return uid != "" })
}

// Scanner finds the clients of pods. It is not safe for concurrent use.
type Scanner struct {
	procfs Procfs
	clock  clock.Clock
	guard  *hang.Guard
	// processes is by PID. Reading every cgroup each time would be most of a scan's cost.
	processes map[string]*process
	scans     uint64
	// load is the number of processes that the last scan had to read.
	load int
}

type process struct {
	// inode changes when the PID passes to another process.
	inode  uint64
	owners []string
	// settled is true once two scans have agreed: a container's process starts in its runtime's cgroup.
	settled           bool
	lastSeen, recheck uint64
}

// NewScanner returns a scanner that has read nothing.
func NewScanner(procfs Procfs, clock clock.Clock) *Scanner {
	return &Scanner{procfs: procfs, clock: clock, guard: hang.NewGuard(clock), processes: map[string]*process{}}
}

// Scan returns a reading, by UID, of each wanted pod that has a process.
func (s *Scanner) Scan(pods Pods) (map[string]Reading, error) {
	pids, err := s.pidsOf(pods)
	readings := map[string]Reading{}
	s.load = 0
	for uid := range pids {
		s.load += len(pids[uid])
		// xe takes each buffer's lock for a read, so a GPU that hangs can hold it up.
		reading, err := hang.Call(s.guard, uid, func() (Reading, error) { return s.readPod(uid, pids[uid], pods) })
		reading.Partial = reading.Partial || err != nil
		readings[uid] = reading
	}
	return readings, err
}

// Rest returns how long to wait for the next scan, so that scans cost about the same part of a core
// on a crowded node.
func (s *Scanner) Rest(interval time.Duration) time.Duration {
	return time.Duration(float64(interval) * min(maxSlowdown, max(1, float64(s.load)/easyLoad)))
}

func (s *Scanner) openRoot() (dir, error) {
	root, err := openDir(unix.AT_FDCWD, s.procfs.Root)
	if err != nil {
		return 0, fmt.Errorf("open %s: %w", s.procfs.Root, err)
	}
	return root, nil
}

func (s *Scanner) pidsOf(pods Pods) (map[string][]string, error) {
	if !pods.anyWanted() {
		clear(s.processes)
		return nil, nil
	}
	root, err := s.openRoot()
	if err != nil {
		return nil, err
	}
	defer root.close()
	s.scans++
	pids, buffer := map[string][]string{}, make([]byte, bufferBytes)
	var failure error
	note := func(err error) {
		// A security module can hide the host's processes for good, and a tenant can make its cgroup's path too long.
		if err != nil && !isGone(err) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, unix.ENAMETOOLONG) {
			failure = fmt.Errorf("read the processes in %s: %w", s.procfs.Root, err)
		}
	}
	for pid, inode := range root.numbered(make([]byte, bufferBytes), note) {
		p := s.processes[pid]
		if p == nil || p.inode != inode || !p.settled || p.recheck <= s.scans {
			text, err := root.read(pid+"/cgroup", buffer)
			if note(err); err != nil {
				continue
			}
			now := &process{inode: inode, owners: Owners(text), recheck: s.scans + recheckEvery}
			now.settled = p != nil && p.inode == inode && slices.Equal(p.owners, now.owners)
			p, s.processes[pid] = now, now
		}
		p.lastSeen = s.scans
		if uid := pods.of(p.owners); uid != "" {
			pids[uid] = append(pids[uid], pid)
		}
	}
	for pid, p := range s.processes {
		if p.lastSeen != s.scans {
			delete(s.processes, pid)
		}
	}
	return pids, failure
}

// readPod shares nothing with the scanner that changes, since it may be left behind.
func (s *Scanner) readPod(uid string, pids []string, pods Pods) (Reading, error) {
	root, err := s.openRoot()
	if err != nil {
		return Reading{}, err
	}
	defer root.close()
	r := podReader{
		Reading: Reading{Clients: map[ID]Client{}}, root: root, major: s.procfs.Major,
		clock: s.clock, deadline: s.clock.Now().Add(maxTime), listing: make([]byte, bufferBytes), content: make([]byte, bufferBytes),
	}
	for _, pid := range pids {
		clients := r.newClientsOf(pid)
		if len(clients) == 0 {
			continue
		}
		// The PID may have passed to another pod since it was listed.
		text, err := root.read(pid+"/cgroup", r.content)
		if err == nil && pods.of(Owners(text)) == uid {
			for _, client := range clients {
				r.Clients[client.ID] = client
			}
		}
	}
	return r.Reading, nil
}

type podReader struct {
	Reading
	root             dir
	major            uint32
	listing, content []byte

	clock                       clock.PassiveClock
	deadline                    time.Time
	descriptors, gpuDescriptors int
}

func (r *podReader) newClientsOf(pid string) (clients []Client) {
	if r.isSpent() {
		return nil
	}
	fds, err := openDir(r.root, pid+"/fd")
	if r.note(err); err != nil {
		return nil
	}
	defer fds.close()
	for fd := range fds.numbered(r.listing, r.note) {
		if r.isSpent() {
			break
		}
		r.descriptors++
		isGPU, err := fds.isDevice(fd, r.major)
		r.note(err)
		if !isGPU {
			continue
		}
		r.gpuDescriptors++
		text, err := r.root.read(pid+"/fdinfo/"+fd, r.content)
		r.note(err)
		r.Silent = r.Silent || err == nil && !strings.Contains(text, "\ndrm-driver:") && !strings.HasPrefix(text, "drm-driver:")
		if client, ours := Parse(text); ours {
			if _, known := r.Clients[client.ID]; !known {
				clients = append(clients, client)
			}
		}
	}
	return clients
}

func (r *podReader) isSpent() bool {
	spent := r.descriptors >= maxDescriptors || r.gpuDescriptors >= maxGPUDescriptors || r.clock.Now().After(r.deadline)
	r.Partial = r.Partial || spent
	return spent
}

func (r *podReader) note(err error) { r.Partial = r.Partial || err != nil && !isGone(err) }
