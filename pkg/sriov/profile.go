package sriov

// profile holds what Intel's VF profiles say of a model. The figures come from XPU Manager's
// vgpu.conf, the GFX SR-IOV Toolkit and Intel's classic DRA driver.
type profile struct {
	// memoryMiB is what all VFs may have together; eccMemoryMiB the same with ECC on.
	memoryMiB, eccMemoryMiB uint64
	// periodMs is one round of time slices, which millicores divide.
	periodMs uint64
	// timeoutMs is the least time that a VF gets to finish its work when its slice ends.
	timeoutMs uint64
	// pfSlice keeps the PF from starving its VFs.
	pfSlice TimeSlice
	// equalCounts are the default VF counts in equal sizing, largest first.
	equalCounts []int
	// exactCount is the most VFs that exact sizing enables by default.
	exactCount int
}

// Per GT, for the VFs of an i915 GPU together; contexts are per VF.
const (
	ggttBytes     = 3840 * mib
	doorbells     = 240
	contextsPerVF = 1024
)

const (
	mib = 1 << 20
	// pfSpareMiB is the least that the drivers keep for the PF.
	pfSpareMiB = 128
)

func profileOf(deviceID uint16) profile {
	p := profile{
		periodMs: 64, timeoutMs: 16,
		pfSlice:     TimeSlice{QuantumMs: 20, TimeoutUs: 20_000},
		equalCounts: []int{8, 4, 2}, exactCount: 16,
	}
	arcPro := func(memory, eccMemory uint64) {
		p.memoryMiB, p.eccMemoryMiB, p.periodMs, p.timeoutMs = memory, eccMemory, 100, 500
	}
	dataCenterMax := func(memory uint64) {
		// These always have ECC on.
		p.eccMemoryMiB, p.periodMs, p.equalCounts = memory, 256, []int{16, 4, 2}
		p.pfSlice = TimeSlice{QuantumMs: 64, TimeoutUs: 128_000}
	}
	switch deviceID {
	case 0x56c0, 0x56c2: // Flex 170
		p.memoryMiB, p.eccMemoryMiB = 16000, 13542
	case 0x56c1: // Flex 140
		p.memoryMiB, p.eccMemoryMiB, p.equalCounts, p.exactCount = 5760, 4654, []int{6, 3, 1}, 12
	case 0x0b69, 0x0bd0, 0x0bd4, 0x0bd5, 0x0bd6: // Max 1450 and 1550
		dataCenterMax(122880)
	case 0x0b6e, 0x0bd9, 0x0bda, 0x0bdb: // Max 1100
		dataCenterMax(45056)
	case 0xe211: // Arc Pro B60
		arcPro(24192, 20504)
	case 0xe212: // Arc Pro B50
		arcPro(16128, 14084)
	case 0xe222: // Arc Pro B65
		arcPro(31744, 26982)
	case 0xe223: // Arc Pro B70; its published ECC figure is the B60's, so it is not used.
		arcPro(28392, 0)
	}
	return p
}

// poolMiB is the memory that the VFs of a GPU of this size may have together.
func (p profile) poolMiB(totalMiB uint64) uint64 {
	for _, pool := range []uint64{p.memoryMiB, p.eccMemoryMiB} {
		if pool > 0 && pool+pfSpareMiB <= totalMiB {
			return pool
		}
	}
	return carefulPoolMiB(totalMiB)
}

// carefulPoolMiB keeps back as much as the most careful profiles do.
func carefulPoolMiB(totalMiB uint64) uint64 {
	return totalMiB - min(totalMiB, max(512, totalMiB/16))
}

// slice turns millicores into a time slice. It is never 0, which would mean unlimited.
func (p profile) slice(millicores uint64) TimeSlice {
	quantum := max(1, (p.periodMs*millicores+Millicores/2)/Millicores)
	return TimeSlice{QuantumMs: quantum, TimeoutUs: 1000 * max(2*quantum, p.timeoutMs)}
}

// HasECC infers from a GPU's model and memory size whether part of its memory is spent on ECC.
func HasECC(deviceID uint16, memoryMiB uint64) bool {
	p := profileOf(deviceID)
	return memoryMiB > 0 && p.eccMemoryMiB > 0 && (p.memoryMiB == 0 || memoryMiB < p.memoryMiB)
}
