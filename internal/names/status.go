package names

import "strings"

// A GpuAllocationState's status message starts with one of these while [UninstallAnnotation] is set.
const (
	StatusClearing = "uninstalling: clearing the GPUs"
	StatusCleared  = "uninstalling: the GPUs are cleared"
)

// StatusStopped is the whole status message of a plugin that has left its GPUs as it found them.
const StatusStopped = "the plugin has stopped"

// SharingOff comes before the reason for it in a status message.
const SharingOff = "shares and VFs are off: "

// NextTrouble parts the troubles in a status message, in each of which "; " comes before the cure.
const NextTrouble = ". Also, "

// ConditionReserved appears in a ResourceClaim's status.devices once the claim has been refused. One that
// never was costs no write.
const ConditionReserved = "Reserved"

// The reasons of ConditionReserved that blame the node, and not the claim.
const (
	ReasonNodeNotReady = "NodeNotReady"
	ReasonVFFailed     = "VFFailed"
)

// WhyNoSharing returns why a node offers neither shares nor VFs, if its status message says so.
func WhyNoSharing(message string) string {
	_, rest, _ := strings.Cut(message, SharingOff)
	why, _, _ := strings.Cut(rest, "; ")
	return why
}

// TroubleIn returns what a Ready node's status message has after its counts and SharingOff.
func TroubleIn(message string) string {
	_, rest, _ := strings.Cut(message, "; ")
	if strings.HasPrefix(rest, SharingOff) {
		_, rest, _ = strings.Cut(rest, "; ")
	}
	return rest
}
