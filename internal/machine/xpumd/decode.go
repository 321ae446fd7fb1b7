package xpumd

import (
	"cmp"
	"strings"
	"unicode"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// Field numbers and severities of xpumd's deviceinfo protocol, v1alpha1.
const (
	responseDevices = 1
	deviceInfo      = 1
	deviceHealth    = 2
	infoPCI         = 3
	pciBDF          = 1
	healthName      = 1
	healthSeverity  = 2
	healthReason    = 3
	healthMessage   = 4

	severityCritical = 3
	severityFailed   = 4
)

// What the daemon says ends up in Events and API objects, so it is bounded. Lengths are in bytes.
const (
	maxName     = 64
	maxMessage  = 256
	maxProblems = 32
)

// report has an entry for each GPU that the daemon lists, by PCI address.
type report map[string][]Problem

// decode reads a DeviceHealthResponse.
func decode(data []byte) (report, error) {
	var d decoder
	result := report{}
	for _, raw := range d.parse(data).delimited[responseDevices] {
		device := d.parse(raw)
		pci := d.parse(d.parse(device.last(deviceInfo)).last(infoPCI))
		address := names.FullAddress(string(pci.last(pciBDF)))
		if address == "" {
			continue
		}
		problems := result[address]
		for _, raw := range device.delimited[deviceHealth] {
			if problem, bad := problemOf(d.parse(raw)); bad {
				problems = withProblem(problems, problem)
			}
		}
		result[address] = problems
	}
	return result, d.err
}

func problemOf(health fields) (problem Problem, bad bool) {
	severity := health.varints[healthSeverity]
	return Problem{
		Domain:  printable(string(health.last(healthName)), maxName),
		Reason:  printable(string(health.last(healthReason)), maxName),
		Message: printable(string(health.last(healthMessage)), maxMessage),
		Failed:  severity == severityFailed,
	}, severity == severityCritical || severity == severityFailed
}

// withProblem keeps the list bounded without hiding that something has failed.
func withProblem(problems []Problem, problem Problem) []Problem {
	if len(problems) < maxProblems {
		return append(problems, problem)
	}
	if problem.Failed {
		problems[maxProblems-1] = problem
	}
	return problems
}

// fields are those of one message, by number.
type fields struct {
	delimited map[protowire.Number][][]byte
	varints   map[protowire.Number]uint64
}

func (f fields) last(number protowire.Number) []byte {
	if values := f.delimited[number]; len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}

// decoder keeps its first error, so that nested messages can be read without a check at each level.
type decoder struct{ err error }

func (d *decoder) parse(data []byte) fields {
	result := fields{delimited: map[protowire.Number][][]byte{}, varints: map[protowire.Number]uint64{}}
	for len(data) > 0 {
		number, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			d.err = cmp.Or(d.err, protowire.ParseError(length))
			break
		}
		_, _, tagLength := protowire.ConsumeTag(data)
		switch kind {
		case protowire.BytesType:
			value, _ := protowire.ConsumeBytes(data[tagLength:])
			result.delimited[number] = append(result.delimited[number], value)
		case protowire.VarintType:
			result.varints[number], _ = protowire.ConsumeVarint(data[tagLength:])
		}
		data = data[length:]
	}
	return result
}

// printable returns at most limit bytes of valid UTF-8 on one line.
func printable(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsPrint(r):
			return r
		}
		return -1
	}, text)
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), limit)], ""))
}
