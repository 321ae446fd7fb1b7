package xpumd

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd/deviceinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd/xpumdtest"
)

const gpu = "0000:af:00.0"

func encode(address string, health ...xpumdtest.Health) []byte {
	return xpumdtest.Encode(xpumdtest.Device{PCIAddress: address, Health: health})
}

func decode(data []byte) (report, error) {
	var response deviceinfo.HealthResponse
	err := proto.Unmarshal(data, &response)
	return reportOf(&response), err
}

// wire is a response byte by byte: each field's tag, then its length or its value.
const wire = "" +
	"\x0a\x33" + // 1: a device
	"\x0a\x15" + // 1: its info
	"\x0a\x03abc" + // 1: a field that is not read
	"\x1a\x0e" + // 3: PCI
	"\x0a\x0c0000:af:00.0" + // 1: the address
	"\x12\x1a" + // 2: its health in one domain
	"\x0a\x06memory" + // 1: the domain
	"\x10\x04" + // 2: the severity
	"\x1a\x03ecc" + // 3: the reason
	"\x22\x09bad cells" // 4: the message

func TestDecode(t *testing.T) {
	critical, failed := xpumdtest.Health{Severity: xpumdtest.Critical}, xpumdtest.Health{Severity: xpumdtest.Failed}
	for name, test := range map[string]struct {
		data    []byte
		want    report
		wantErr bool
	}{
		"the fields have the daemon's numbers": {
			data: []byte(wire),
			want: report{gpu: {{Domain: "memory", Reason: "ecc", Message: "bad cells", Failed: true}}},
		},
		"text that is not UTF-8 does not void the report": {
			data: encode(gpu, xpumdtest.Health{Severity: xpumdtest.Critical, Message: "a\xffb"}),
			want: report{gpu: {{Message: "a\ufffdb"}}},
		},
		"only critical and failed are problems": {
			data: encode(gpu, xpumdtest.Health{}, xpumdtest.Health{Severity: xpumdtest.OK}, xpumdtest.Health{Severity: xpumdtest.Warning}, critical, failed, xpumdtest.Health{Severity: 9}),
			want: report{gpu: {{}, {Failed: true}}},
		},
		"an address gains a domain and loses its capitals": {data: encode("AF:00.0"), want: report{gpu: nil}},
		"a device with no address is left out":             {data: encode("", failed), want: report{}},
		"a device listed twice has the problems of both":   {data: append(encode(gpu, failed), encode(gpu)...), want: report{gpu: {{Failed: true}}}},
		"unknown fields are skipped":                       {data: append([]byte{0x7d, 1, 2, 3, 4}, encode(gpu)...), want: report{gpu: nil}},
		"text is cleaned, and cut between characters": {
			data: encode(gpu, xpumdtest.Health{Severity: xpumdtest.Critical, Domain: "a\x1b\u202eb", Reason: "c\nd", Message: strings.Repeat("€", 100)}),
			want: report{gpu: {{Domain: "ab", Reason: "c d", Message: strings.Repeat("€", 85)}}},
		},
		"a failure survives the cap on problems": {
			data: encode(gpu, append(slices.Repeat([]xpumdtest.Health{critical}, 100), failed, critical)...),
			want: report{gpu: append(make([]Problem, maxProblems-1), Problem{Failed: true})},
		},
		"a cut message is an error":           {data: encode(gpu)[:5], wantErr: true},
		"garbage inside a device is an error": {data: []byte{0x0a, 1, 0xff}, wantErr: true},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := decode(test.data)
			if (err != nil) != test.wantErr {
				t.Fatalf("error %v, want one: %t", err, test.wantErr)
			}
			if diff := cmp.Diff(test.want, got); err == nil && diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(gpu, xpumdtest.Health{Severity: xpumdtest.Failed, Message: "bad\xff\x00"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		result, _ := decode(data)
		for _, problems := range result {
			for _, p := range problems {
				if len(p.Message) > maxMessage || !utf8.ValidString(p.Message) || strings.ContainsFunc(p.Message, unicode.IsControl) {
					t.Errorf("message %q", p.Message)
				}
			}
		}
	})
}
