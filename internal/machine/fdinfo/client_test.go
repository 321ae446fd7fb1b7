package fdinfo_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
)

const (
	gpu = "0000:03:00.0"
	mib = 1 << 20
)

// file turns KEY=VALUE pairs, separated by commas, into fdinfo.
func file(driver, pairs string) string {
	text := "pos:\t0\nflags:\t02100002\n"
	for pair := range strings.SplitSeq("driver="+driver+",client-id=7,pdev="+gpu+","+pairs, ",") {
		text += "drm-" + strings.Replace(pair, "=", ":\t", 1) + "\n"
	}
	return text
}

func TestParse(t *testing.T) {
	type engines = map[string]fdinfo.Engine
	for name, test := range map[string]struct {
		text    string
		memory  *fdinfo.Memory
		engines engines
	}{
		"xe adds up its tiles in any unit, and counts cycles": {
			file("xe", "resident-system=9 MiB,resident-gtt=9 MiB,resident-stolen=9 MiB,total-vram0=99 MiB,resident-vram0=3 MiB,resident-vram1=1028 KiB,"+
				"cycles-rcs=5,total-cycles-rcs=900,cycles-ccs=70,total-cycles-ccs=900,engine-capacity-ccs=4"),
			&fdinfo.Memory{Private: 4*mib + 4096},
			engines{"render": {Busy: 5, InCycles: true, Clock: 900, Capacity: 1}, "compute": {Busy: 70, InCycles: true, Clock: 900, Capacity: 4}},
		},
		"i915 counts nanoseconds, and what is purgeable is not held": {
			file("i915", "resident-system0=9 MiB,resident-stolen-local0=9 MiB,resident-local0=1000,purgeable-local0=100,engine-video-enhance=12 ns,engine-video=30 ns,engine-capacity-video=2"),
			&fdinfo.Memory{Private: 900}, engines{"video-enhance": {Busy: 12, Capacity: 1}, "video": {Busy: 30, Capacity: 2}},
		},
		"an integrated GPU uses the system's memory": {file("xe", "resident-system=1 MiB,resident-gtt=2 MiB,resident-stolen=9 MiB"), &fdinfo.Memory{Private: 3 * mib}, engines{}},
		"shared memory is at most what is resident":  {file("xe", "resident-vram0=2 MiB,shared-vram0=5 MiB"), &fdinfo.Memory{Shared: 2 * mib}, engines{}},
		"an old i915 does not tell its memory":       {file("i915", "engine-render=1 ns"), nil, engines{"render": {Busy: 1, Capacity: 1}}},
		"a client's name is only text":               {file("xe", "resident-vram0=0,client-name=drm-resident-vram0:9"), &fdinfo.Memory{}, engines{}},
		"what cannot be read is unknown": {
			file("xe", "resident-vram0=1 TiB,resident-vram1=18446744073709551615 MiB,cycles-rcs=5,engine-copy=-1 ns"), nil, engines{},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := fdinfo.Parse(test.text)
			if diff := cmp.Diff(fdinfo.Client{ID: fdinfo.ID{Address: gpu, Number: 7}, Memory: test.memory, Engines: test.engines}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
	for _, text := range []string{"", "pos:\t0\n", file("amdgpu", "resident-vram=1"), file("xe", "client-id=x")} {
		if _, ours := fdinfo.Parse(text); ours {
			t.Errorf("%q counts as a client", text)
		}
	}
}

func TestOwners(t *testing.T) {
	const pod, other = "0b0e6c0e-51f4-4f0b-9d3c-6a1f7c2d3333", "11111111-51f4-4f0b-9d3c-6a1f7c2d3333"
	id, hash, slice := strings.Repeat("ab", 32), strings.Repeat("c", 32), "kubepods-burstable-pod"+strings.ReplaceAll(pod, "-", "_")+".slice"
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"v2, systemd, containerd":          {"0::/kubepods.slice/kubepods-burstable.slice/" + slice + "/cri-containerd-" + id + ".scope\n", []string{pod}},
		"v2, systemd, CRI-O":               {"0::/kubepods.slice/" + slice + "/crio-" + id + ".scope/container\n", []string{pod}},
		"v1, cgroupfs":                     {"9:rdma:/\n4:cpu,cpuacct:/kubepods/besteffort/pod" + pod + "/" + id + "\n0::/\n", []string{pod}},
		"from inside a cgroup namespace":   {"0::/../../../burstable/pod" + pod + "/crio-" + id + "\n", []string{pod}},
		"systemd's name under cgroupfs":    {"4:memory:/system.slice/containerd.service/" + slice + ":cri-containerd:" + id + "\n", []string{pod}},
		"a node that is a container":       {"0::/docker/" + id + "/kubelet.slice/kubelet-" + slice + "/x\n", []string{id, pod}},
		"no cgroups for pods":              {"3:memory:/../" + id + "\n", []string{id}},
		"a static pod":                     {"0::/kubepods/pod" + hash + "/" + id + "\n", []string{hash}},
		"a cgroup named after another pod": {"0::/kubepods/pod" + pod + "/" + id + "/x:/pod" + other + "\n", []string{pod}},
		"a service":                        {"0::/system.slice/podman.service\n", nil},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, fdinfo.Owners(test.text)); diff != "" {
				t.Error(diff)
			}
		})
	}
}
