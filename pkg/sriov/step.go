package sriov

import "fmt"

// Op is a kind of step.
type Op string

// The kinds of step. The first four act on the PF, the rest on the VF of [Step.VF].
const (
	SetAutoprobe        Op = "set autoprobe"
	SetAutoProvisioning Op = "set automatic provisioning"
	SetPFSlice          Op = "set the PF's time slice"
	SetNumVFs           Op = "set the number of VFs"

	Unbind Op = "unbind"
	// Reset starts a function-level reset. The scrub of the VF's memory goes on after it.
	Reset Op = "reset"
	// AwaitScrub returns when the scrub that the last Reset started has ended.
	AwaitScrub Op = "await the scrub of"
	// SetQuota writes a quota and reads it back.
	SetQuota      Op = "set the quota of"
	SetSlice      Op = "set the time slice of"
	SetOverride   Op = "set the driver override of"
	ClearOverride Op = "clear the driver override of"
	Bind          Op = "bind"
	// Verify waits for the VF's device nodes, and checks the size that its driver sees.
	Verify Op = "verify"
)

// Step is one act on the kernel. Each Op reads only the fields that it needs.
type Step struct {
	Op    Op
	VF    int
	On    bool
	Count int
	// Driver is for SetOverride and Bind. Empty means that of the PF.
	Driver string
	Quota  Quota
	Slice  TimeSlice
}

// String says what the step does, as a verb phrase.
func (s Step) String() string {
	switch s.Op {
	case SetAutoprobe, SetAutoProvisioning:
		return fmt.Sprintf("%s to %t", s.Op, s.On)
	case SetPFSlice:
		return fmt.Sprintf("%s to %d ms", s.Op, s.Slice.QuantumMs)
	case SetNumVFs:
		return fmt.Sprintf("%s to %d", s.Op, s.Count)
	case SetQuota:
		return fmt.Sprintf("%s VF %d to %d MiB", s.Op, s.VF, s.Quota.MemoryBytes/mib)
	case SetSlice:
		return fmt.Sprintf("%s VF %d to %d ms", s.Op, s.VF, s.Slice.QuantumMs)
	default:
		return fmt.Sprintf("%s VF %d", s.Op, s.VF)
	}
}
