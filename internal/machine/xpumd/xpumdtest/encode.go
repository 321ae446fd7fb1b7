package xpumdtest

import "google.golang.org/protobuf/encoding/protowire"

// Severity is that of a health domain.
type Severity uint64

// The severities, numbered as on the wire.
const (
	Unknown Severity = iota
	OK
	Warning
	Critical
	Failed
)

// Device is one GPU in a report.
type Device struct {
	PCIAddress string
	Health     []Health
}

// Health is the state of one domain, such as memory or temperature.
type Health struct {
	Domain          string
	Severity        Severity
	Reason, Message string
}

// Encode returns a response as it is on the wire.
func Encode(devices ...Device) []byte {
	var response []byte
	for _, device := range devices {
		pci := field(nil, 1, []byte(device.PCIAddress))
		message := field(nil, 1, field(nil, 3, pci))
		for _, health := range device.Health {
			status := field(nil, 1, []byte(health.Domain))
			status = protowire.AppendVarint(protowire.AppendTag(status, 2, protowire.VarintType), uint64(health.Severity))
			status = field(status, 3, []byte(health.Reason))
			status = field(status, 4, []byte(health.Message))
			message = field(message, 2, status)
		}
		response = field(response, 1, message)
	}
	return response
}

func field(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}
