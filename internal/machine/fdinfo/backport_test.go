package fdinfo_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo/proctest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// silent is the fdinfo of a descriptor of the backport.
const silent = "pos:\t0\nflags:\t02100002\n"

func TestTheBackportsClientsComeFromSysfs(t *testing.T) {
	for preset, want := range map[string]*fdinfo.Memory{"flex-170": {Private: 5 << 20}, "igpu": nil} {
		simtest.Run(t, preset, func(t *testing.T) {
			r, kernel := newRig(t), simtest.Boot(t, sim.GPU{Preset: preset, Kernel: sim.KernelI915Backport})
			address := kernel.Status().GPUs[0].Address
			for pid, pod := range map[int]string{10: podA, 20: podB} {
				r.Set(pid, proctest.InPod(pod), silent)
			}
			_, err := kernel.OpenIn(sim.Process{PID: "10", Descriptors: []string{"0"}, MemoryMiB: 5, BusyPercent: 50}, "renderD128", "a")
			assert.NoError(t, err)
			time.Sleep(time.Second)
			readings, err := r.scanner.Scan(r.pods)
			assert.NoError(t, err)
			fdinfo.NewBackport(kernel.Sysfs(), os.DirFS(r.Root), r.clock).Complete(readings, r.pods, []string{address})
			id := fdinfo.ID{Address: address, Number: 1}
			assert.Equal(t, map[string]fdinfo.Reading{
				podA: {Clients: map[fdinfo.ID]fdinfo.Client{id: {ID: id, Memory: want, Engines: map[string]fdinfo.Engine{"render": {Capacity: 1}, "compute": {Busy: 2e9, Capacity: 4}}}}},
				podB: {Clients: map[fdinfo.ID]fdinfo.Client{}, Silent: true},
			}, readings)
		})
	}
}

func TestWhoseClientOfTheBackportItIs(t *testing.T) {
	r, card := newRig(t), "bus/pci/devices/"+gpu+"/drm/card1/"
	tree := fstest.MapFS{card + "lmem_total_bytes": {}}
	open := func(id int, pid string, created, imported int) {
		const memory = "total_device_memory_buffer_objects/prelim_resident_"
		for name, value := range map[string]string{"pid": pid, memory + "created_bytes": strconv.Itoa(created), memory + "imported_bytes": strconv.Itoa(imported)} {
			tree[fmt.Sprint(card, "clients/", id, "/", name)] = &fstest.MapFile{Data: []byte(value + "\n")}
		}
	}
	backport := fdinfo.NewBackport(tree, os.DirFS(r.Root), r.clock)
	// expect takes the bytes of the two pods, with a plus sign if they may have more.
	expect := func(want string) {
		t.Helper()
		readings, err := r.scanner.Scan(r.pods)
		assert.NoError(t, err)
		backport.Complete(readings, r.pods, []string{gpu})
		var got []string
		for _, pod := range []string{podA, podB} {
			var memory fdinfo.Memory
			for _, client := range readings[pod].Clients {
				memory = memory.Plus(*client.Memory)
			}
			got = append(got, fmt.Sprint(memory.Bytes(), map[bool]string{true: "+"}[readings[pod].Partial || readings[pod].Silent]))
		}
		assert.Equal(t, want, strings.Join(got, " "))
	}
	r.Set(10, proctest.InPod(podA), silent)
	r.Set(11, proctest.InPod(podA))
	r.Set(20, proctest.InPod(podB), silent)
	r.Set(30, "0::/system.slice\n")
	open(1, "11", 100, 0)
	open(2, "20", 7, 100)
	open(3, "<20>", 500, 0)
	open(4, "30", 900, 0)
	expect("100 7")

	// The thread ends, and its number passes to another pod.
	r.End(11)
	expect("100 7")
	r.Set(11, proctest.InPod(podB))
	expect("100 7")

	// A buffer whose creator has let go counts for its importer.
	open(1, "11", 0, 0)
	expect("0 107")

	// A thread that was never seen may be anyone's.
	open(5, "99", 50, 0)
	expect("0+ 107+")
}
