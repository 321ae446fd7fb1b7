package fdinfo_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
)

const podA, podB = "aaaaaaaa-0000-0000-0000-000000000000", "bbbbbbbb-0000-0000-0000-000000000000"

type rig struct {
	proctest.Tree
	t       *testing.T
	clock   *clocktesting.FakeClock
	scanner *fdinfo.Scanner
	pods    fdinfo.Pods
}

func newRig(t *testing.T) rig {
	tree, clock := proctest.New(t), clocktesting.NewFakeClock(time.Now())
	return rig{tree, t, clock, fdinfo.NewScanner(tree.Procfs, clock), fdinfo.Pods{podA: podA, podB: podB}}
}

// expect takes the number of clients of each pod, with a plus sign if the reading is partial.
func (r rig) expect(want map[string]string) {
	r.t.Helper()
	readings, err := r.scanner.Scan(r.pods)
	got := map[string]string{}
	for uid, reading := range readings {
		got[uid] = fmt.Sprint(len(reading.Clients), map[bool]string{true: "+"}[reading.Partial])
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		r.t.Error(diff, err)
	}
}

func client(id int) string { return proctest.Client(gpu, id, 1) }

func TestADuplicatedDescriptorCountsOnce(t *testing.T) {
	r := newRig(t)
	r.Set(1, "0::/init.scope\n", client(9))
	r.Set(10, proctest.InPod(podA), client(1), client(1), client(2), "pos:\t0\n")
	r.Set(11, proctest.InPod(podA), client(1), proctest.Client("0000:04:00.0", 1, 1))
	r.Set(20, proctest.InPod(podB))
	r.expect(map[string]string{podA: "3", podB: "0"})
}

func TestOnlyDeviceNodesAreRead(t *testing.T) {
	r := newRig(t)
	r.Set(10, proctest.InPod(podA), client(1), client(2))
	link := filepath.Join(r.Root, "10/fd/1")
	assert.NoError(t, os.Remove(link))
	assert.NoError(t, os.Symlink("../cgroup", link))
	r.expect(map[string]string{podA: "1"})
}

func TestAProcessIsChargedToThePodThatItIsIn(t *testing.T) {
	r := newRig(t)
	r.Set(10, "0::/system.slice/containerd.service\n", client(1))
	r.expect(map[string]string{})
	r.Set(10, proctest.InPod(podA), client(1))
	r.expect(map[string]string{podA: "1"})
	r.expect(map[string]string{podA: "1"})

	// What is remembered of the PID is now wrong.
	r.Set(10, proctest.InPod(podB), client(1))
	r.expect(map[string]string{podA: "0"})
	assert.NoError(t, os.Rename(filepath.Join(r.Root, "10"), filepath.Join(r.Root, "ended")))
	r.Set(10, proctest.InPod(podB), client(2))
	r.expect(map[string]string{podB: "1"})
}

func TestAContainerCannotPassForAnotherPod(t *testing.T) {
	r, id := newRig(t), strings.Repeat("1", 64)
	r.pods[id] = ""
	r.Set(10, "0::/k8s.io/"+id+"/pod"+podA+"\n", client(1))
	r.expect(map[string]string{})
}

func TestAHostilePodCostsOnlyItsOwnReading(t *testing.T) {
	lock := "lock:\t1: POSIX  ADVISORY  READ 10 00:05:9 0 0\n"
	for name, test := range map[string]struct {
		fdinfos []string
		want    string
	}{
		"many descriptors":          {slices.Repeat([]string{client(1)}, 1100), "1+"},
		"fdinfo behind many locks":  {[]string{strings.Repeat(lock, 1000) + client(1)}, "1"},
		"fdinfo behind a vast many": {[]string{strings.Repeat(lock, 10000) + client(1)}, "0+"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Set(10, proctest.InPod(podA), test.fdinfos...)
			r.Set(20, proctest.InPod(podB), client(2))
			r.expect(map[string]string{podA: test.want, podB: "1"})
		})
	}
}

func TestAReadThatHangsIsLeftBehind(t *testing.T) {
	r := newRig(t)
	r.Set(10, proctest.InPod(podA), client(1))
	pipe := filepath.Join(r.Root, "10/fdinfo/0")
	assert.NoError(t, os.Remove(pipe))
	assert.NoError(t, syscall.Mkfifo(pipe, 0o600))
	scanned := make(chan struct{})
	go func() { r.expect(map[string]string{podA: "0+"}); close(scanned) }()
	// This returns once the scanner has the other end.
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	assert.NoError(t, err)
	defer func() { assert.NoError(t, writer.Close()) }()
	for waiting := true; waiting; {
		select {
		case <-scanned:
			waiting = false
		case <-time.After(time.Millisecond):
			r.clock.Step(hang.Limit)
		}
	}
	r.Set(20, proctest.InPod(podB), client(2))
	r.expect(map[string]string{podA: "0+", podB: "1"})
}

func TestAWrongRootIsAnError(t *testing.T) {
	r := newRig(t)
	assert.NoError(t, os.Remove(r.Root))
	_, err := r.scanner.Scan(r.pods)
	assert.ErrorContains(t, err, "no such file")
}

func TestAProcessThatCannotBeReadIsNotTakenForEnded(t *testing.T) {
	tree := proctest.New(t)
	tree.Set(1, proctest.InPod(podA))
	assert.NoError(t, os.Mkdir(filepath.Join(tree.Root, "2"), 0o700))
	if running, err := tree.Running(fdinfo.Pods{podB: podB}); len(running) > 0 || err != nil {
		t.Errorf("beside a process that has ended: got %v, %v", running, err)
	}
	assert.NoError(t, os.Mkdir(filepath.Join(tree.Root, "2", "cgroup"), 0o700))
	if _, err := tree.Running(fdinfo.Pods{podB: podB}); !errors.Is(err, syscall.EISDIR) {
		t.Errorf("got %v", err)
	}
}

func TestScansOfManyProcessesAreSpreadOut(t *testing.T) {
	r := newRig(t)
	r.Set(1, proctest.InPod(podA))
	r.expect(map[string]string{podA: "0"})
	few := r.scanner.Rest(time.Second)
	for pid := 2; pid <= 1500; pid++ {
		assert.NoError(t, os.Symlink("1", filepath.Join(r.Root, fmt.Sprint(pid))))
	}
	r.expect(map[string]string{podA: "0"})
	if many := r.scanner.Rest(time.Second); few != time.Second || many != 1500*time.Millisecond {
		t.Errorf("The rest is %s after one process, and %s after 1500", few, many)
	}
}
