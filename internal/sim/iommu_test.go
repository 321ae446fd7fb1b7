package sim_test

import (
	"io/fs"
	"path"
	"syscall"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func (r rig) peek(node string) error {
	file, err := r.Devfs().Open(node)
	if err != nil {
		return err
	}
	return file.Close()
}

func (r rig) groupOf(address string) []string {
	r.t.Helper()
	members, err := fs.Glob(r.Sysfs(), devices+address+"/iommu_group/devices/*")
	r.must(err)
	for i, member := range members {
		members[i] = path.Base(member)
	}
	return members
}

func TestVFIO(t *testing.T) {
	const shared, mate = "{preset: arc-pro-b60, sharedIOMMUGroup: true}", "0000:03:0f.0"
	play(t, map[string]scenario{
		"a held group is busy": {gpus: b60, run: func(r rig) {
			r.must(r.peek("vfio/vfio"))
			r.must(r.peek("iommu"))
			r.unbind(pf0)
			r.bind(pf0, "vfio-pci")
			nodes := r.Status().GPUs[0].Nodes
			for _, node := range nodes {
				r.must(r.peek(nodes[0]))
				equal(r.t, "tenants", r.Status().GPUs[0].Tenants, nil)
				vm := r.open(node, "vm")
				r.is(r.peek(nodes[0]), syscall.EBUSY)
				r.must(vm.Close())
			}
			r.unbind(pf0)
			r.is(r.peek(nodes[0]), syscall.ENOENT)
		}},
		"a PF keeps its shared group": {gpus: shared, run: func(r rig) {
			r.boundTo(mate, "igb")
			r.must(r.Inject(sim.Fault{Kind: sim.FaultVanish, Address: pf0}))
			equal(r.t, "group", r.groupOf(mate), []string{mate})
			r.must(r.Clear(sim.Fault{Kind: sim.FaultVanish, Address: pf0}))
			equal(r.t, "group", r.groupOf(pf0), []string{pf0, mate})
		}},
		"a shared group opens every VF": {gpus: shared, run: func(r rig) {
			r.enableXe(2)
			equal(r.t, "group", r.groupOf(vf2), []string{vf1, vf2})
			r.must(r.giveToVM(0).Close())
			vm := r.giveToVM(1)
			equal(r.t, "tenants", r.vf(0).Tenants, []string{"vm"})
			r.must(vm.Close())
			r.unbind(vf1)
			r.must(r.peek(r.vf(1).Nodes[0]))
		}},
		"the console": {gpus: "{preset: arc-a770, bootVGA: true}", want: []sim.ViolationKind{sim.ConsoleOnVFIO}, run: func(r rig) {
			r.unbind(pf0)
			r.bind(pf0, "vfio-pci")
		}},
	})
}

func TestMachineWithoutPassthrough(t *testing.T) {
	r := bootRig(t, "iommu: false\ngpus: ["+b60+"]", sim.Delays{})
	r.lacks(pf+"iommu_group", "kernel/iommu_groups/0")
	r.unbind(pf0)
	r.write(pf+"driver_override", "vfio-pci")
	r.refuses(drivers+"vfio-pci/bind", pf0, syscall.EINVAL)

	r = bootRig(t, "vfio: false\ngpus: ["+b60+"]", sim.Delays{})
	r.has(pf + "iommu_group")
	r.lacks(drivers+"vfio-pci", drivers+"xe-vfio-pci")
	r.is(r.peek("vfio"), syscall.ENOENT)
	r.is(r.peek("iommu"), syscall.ENOENT)
}
