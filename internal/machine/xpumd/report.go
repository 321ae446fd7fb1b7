package xpumd

import (
	"strings"
	"unicode"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd/deviceinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// What the daemon says ends up in Events and API objects, so it is bounded. Lengths are in bytes.
const (
	maxName     = 64
	maxMessage  = 256
	maxProblems = 32
)

// report has an entry for each GPU that the daemon lists, by PCI address.
type report map[string][]Problem

func reportOf(response *deviceinfo.HealthResponse) report {
	result := report{}
	for _, device := range response.GetDevices() {
		address := names.FullAddress(string(device.GetInfo().GetPci().GetBdf()))
		if address == "" {
			continue
		}
		problems := result[address]
		for _, health := range device.GetHealth() {
			if health.GetSeverity() == deviceinfo.Severity_CRITICAL || health.GetSeverity() == deviceinfo.Severity_FAILED {
				problems = withProblem(problems, problemOf(health))
			}
		}
		result[address] = problems
	}
	return result
}

func problemOf(health *deviceinfo.Health) Problem {
	return Problem{
		Domain:  printable(string(health.GetDomain()), maxName),
		Reason:  printable(string(health.GetReason()), maxName),
		Message: printable(string(health.GetMessage()), maxMessage),
		Failed:  health.GetSeverity() == deviceinfo.Severity_FAILED,
	}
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
