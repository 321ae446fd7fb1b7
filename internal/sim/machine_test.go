package sim_test

import (
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestParseMachineIgnoresHowTheFileWasSaved(t *testing.T) {
	const clean = "gpus:\n- preset: flex-170\n  kernel: xe-6.19\n  maxVFs: 0\n  address: 0000:4d:00.0\n  deviceID: 0x56c2\n"
	want := sim.Machine{GPUs: []sim.GPU{{Preset: "flex-170", Kernel: "xe-6.19", MaxVFs: new(0), Address: "0000:4d:00.0", DeviceID: 0x56c2}}}
	for name, file := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte order mark": "\ufeff---\n" + clean,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"upper case":      strings.NewReplacer("flex", "Flex", "xe-", "XE-", "4d", "4D").Replace(clean),
		"quoted ID":       strings.Replace(clean, "0x56c2", `"0x56C2"`, 1),
	} {
		got, err := sim.ParseMachine([]byte(file))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		equal(t, name, got, want)
	}
}

func TestParseMachineNamesWhatIsWrong(t *testing.T) {
	one := func(fields string) string { return "gpus: [{" + fields + "}]" }
	for file, want := range map[string]string{
		"":                                   "empty",
		"{}":                                 "gpus: missing",
		"gpus: []\n---\ngpus: []":            "a second document",
		strings.Repeat("#", mib+1):           "larger than",
		one("count: 1"):                      "gpus[0].preset",
		one("preset: igpu, colour: red"):     `"colour"`,
		one("preset: igpu, preset: igpu"):    `"preset"`,
		one("preset: igpu, count: two"):      "count",
		one("preset: igpu, count: 0"):        "gpus[0].count",
		one("preset: igpu, count: 2"):        "gpus[0].count",
		one("preset: igpu, maxVFs: 8"):       "gpus[0].maxVFs",
		one("preset: igpu, numaNode: -2"):    "gpus[0].numaNode",
		one("preset: igpu, memoryMiB: 1024"): "gpus[0].memoryMiB",
		one("preset: igpu, existingVFs: 8"):  "gpus[0].existingVFs",
		one("preset: igpu, deviceID: 65536"): "deviceID",

		one("preset: flex-140, count: 17"):             "at most 32",
		one("preset: flex-170, memoryMiB: 0"):          "gpus[0].memoryMiB",
		one("preset: flex-170, kernel: i915-dkms"):     "gpus[0].kernel",
		one("preset: flex-170, address: 0000:02:00.0"): "gpus[0].address",
		one("preset: flex-140, address: 0000:ff:00.0"): "gpus[0].address",
		one("preset: arc-a770, maxVFs: 1"):             "gpus[0].maxVFs",
		one("preset: arc-a770, existingVFs: 1"):        "gpus[0].existingVFs",
		"gpus: [{preset: igpu}, {preset: igpu}]":       "gpus[1].address",
	} {
		if _, err := sim.ParseMachine([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseMachine(%.60q) = %v, want an error with %q", file, err, want)
		}
	}
}

func TestParseGPUList(t *testing.T) {
	got, err := sim.ParseGPUList(" Flex-170: 2, igpu,")
	assert.NoError(t, err)
	equal(t, "machine", got.GPUs, []sim.GPU{{Preset: "flex-170", Count: 2}, {Preset: "igpu", Count: 1}})
	for _, bad := range []string{"", "flex-170:0", "flex-170:", "flex-170:33", "flex170"} {
		if _, err := sim.ParseGPUList(bad); err == nil {
			t.Errorf("ParseGPUList(%q) succeeded", bad)
		}
	}
}

func TestAddresses(t *testing.T) {
	r := newRig(t, "{preset: flex-140}, {preset: igpu}, {preset: flex-170, count: 2, address: '0000:04:00.0'}", sim.Delays{})
	var got []string
	for _, g := range r.Status().GPUs {
		got = append(got, g.Address)
	}
	equal(t, "addresses", got, []string{"0000:03:00.0", "0000:06:00.0", "0000:00:02.0", "0000:04:00.0", "0000:05:00.0"})
}

// What is accepted must boot, or be refused with an error.
func FuzzParseMachine(f *testing.F) {
	f.Add([]byte("gpus: [{preset: flex-170, count: 2, maxVFs: 4}]"))
	f.Add([]byte("\ufeff---\r\ngpus:\r\n- preset: ARC-PRO-B60\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		machine, err := sim.ParseMachine(data)
		if err != nil {
			return
		}
		if kernel, err := sim.New(machine, sim.Options{}); err == nil && len(kernel.Leftovers()) > 0 {
			t.Errorf("it boots with the leftovers %v", kernel.Leftovers())
		}
	})
}
