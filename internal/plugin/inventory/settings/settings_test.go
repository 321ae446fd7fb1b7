package settings_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/inventory/settings"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const everySetting = `rules:
- nodeSelector: {pool: ml}
  gpus: ["Flex*"]
  exclude: true
  modes: [whole, VF, vfio]
  vfCounts: [2, 4]
  vfSizing: Equal
  defaultVFMemoryMiB: 2048
  defaultVFMillicores: 250
  maxShares: 8
  memoryBudgetMiB: 4096
  policy: balanced
  policyResource: millicores
- gpus: ["03:00.0"]
  exclude: false
taintEffects:
  HardwareOverheated: noexecute
`

var (
	flex     = discovery.GPU{Address: "0000:03:00.0", DeviceID: 0x56c0}
	labels   = map[string]string{"pool": "ml", "zone": "a"}
	defaults = offer.Config{Sizing: sriov.Exact, Policy: offer.Packed}
)

func TestEverySettingIsReadInAnyForm(t *testing.T) {
	want := offer.Config{
		Uses: []offer.Use{offer.UseWhole, offer.UseVF, offer.UseVFIO}, Sizing: sriov.Equal, VFCounts: []int{2, 4},
		DefaultVF: sriov.Size{MemoryMiB: 2048, Millicores: 250}, MaxShares: 8, MemoryBudgetMiB: 4096,
		Policy: offer.Balanced, PolicyResource: offer.Millicores,
	}
	for name, text := range map[string]string{
		"plain":                  everySetting,
		"with CRLF":              strings.ReplaceAll(everySetting, "\n", "\r\n"),
		"with a byte order mark": "\ufeff" + everySetting,
		"among empty documents":  "---\n# nothing\n---\n" + everySetting + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			parsed, err := settings.Parse(text)
			assert.NoError(t, err)
			effects := map[string]resourceapi.DeviceTaintEffect{"HardwareOverheated": resourceapi.DeviceTaintEffectNoExecute}
			if diff := cmp.Diff(want, parsed.On(labels, defaults).For(flex)) + cmp.Diff(effects, parsed.TaintEffects); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNoSettingsLeaveTheDefaults(t *testing.T) {
	for _, text := range []string{"", "\n", "# none\n", "---\n", "{}", "rules:\ntaintEffects:\n", "rules: [{}]"} {
		parsed, err := settings.Parse(text)
		if diff := cmp.Diff(defaults, parsed.On(labels, defaults).For(flex)); err != nil || diff != "" {
			t.Errorf("%q: %v %s", text, err, diff)
		}
	}
}

func TestRuleMatches(t *testing.T) {
	for selector, want := range map[string]bool{
		`gpus: ["flex 170"]`: true, `gpus: ["Data Center*"]`: true, `gpus: ["0x56C0"]`: true, `gpus: [56c0]`: true, `gpus: [" 56c? "]`: true,
		`gpus: ["0000:03:00.0"]`: true, `gpus: ["0[1-4]:00.0"]`: true, `gpus: ["0000:03:00.0-0x56c0"]`: true, `gpus: [Arc*, Flex*]`: true,
		`gpus: [Flex]`: false, `gpus: ["04:00.0"]`: false, `gpus: ["0[!3]:00.0"]`: false, `gpus: ["Flex.170"]`: false,
		`nodeSelector: {pool: ml}`: true, `nodeSelector: {pool: ml, zone: b}`: false, `nodeSelector: {pool: ml}, gpus: [Arc*]`: false,
	} {
		parsed, err := settings.Parse("rules: [{exclude: true, " + selector + "}]")
		if got := parsed.On(labels, defaults).For(flex).Exclude; err != nil || got != want {
			t.Errorf("%s: got %t, error %v", selector, got, err)
		}
	}
}

func second(rule string) string { return "rules: [{}, {" + rule + "}]" }

var refusals = map[string]string{
	second("exclude: maybe"):                           "rules[1].exclude: Invalid value: must be true or false",
	second("exclde: true"):                             "rules[1].exclde: Forbidden: there is no such setting",
	second("nodeSelector: {'a b': c}"):                 "rules[1].nodeSelector",
	second("nodeSelector: {gpu: true}"):                "rules[1].nodeSelector: Invalid value: must be text (in quotes",
	second("gpus: [0x56c0]"):                           "rules[1].gpus: Invalid value: must be text (in quotes",
	second("gpus: Flex*"):                              "rules[1].gpus: Invalid value: must be a list",
	second("gpus: [a, '[']"):                           "rules[1].gpus[1]",
	second("gpus: ['[z-a]']"):                          "rules[1].gpus[0]",
	second("gpus: [' ']"):                              "rules[1].gpus[0]",
	second("gpus: [" + strings.Repeat("a,", 65) + "]"): "rules[1].gpus: Too many",
	second("modes: [whole, half]"):                     "rules[1].modes[1]",
	second("modes: []"):                                "rules[1].modes: Required",
	second("modes: [vfio]"):                            "rules[1].modes: Required",
	second("vfCounts: [2, 0]"):                         "rules[1].vfCounts[1]",
	second("vfCounts: [1,2,3,4,5,6,7,8,9]"):            "rules[1].vfCounts: Too many",
	second("vfSizing: fair"):                           "rules[1].vfSizing",
	second("defaultVFMemoryMiB: 4Gi"):                  "rules[1].defaultVFMemoryMiB: Invalid value: must be a whole number",
	second("defaultVFMemoryMiB: 4294967296"):           "rules[1].defaultVFMemoryMiB",
	second("defaultVFMillicores: 1001"):                "rules[1].defaultVFMillicores",
	second("maxShares: -1"):                            "rules[1].maxShares",
	second("maxShares: 1001"):                          "rules[1].maxShares",
	second("memoryBudgetMiB: 1.5"):                     "rules[1].memoryBudgetMiB",
	second("memoryBudgetMiB: 4294967296"):              "rules[1].memoryBudgetMiB",
	second("policy: spread"):                           "rules[1].policy",
	second("policyResource: heat"):                     "rules[1].policyResource",
	second("policy: packed, policy: balanced"):         `"policy" already set`,
	"rules: [exclude]":                                 "rules[0]: Invalid value: must be a map",
	"rules: [" + strings.Repeat("{},", 257) + "]":      "rules: Too many",
	"rule: []":        "rule: Forbidden",
	"- exclude: true": "settings: Invalid value: must be a map",
	"rules: [":        "line 1",
	"rules: []\n---\nrules: [{exclude: true}]":      "line 2: a second document",
	"taintEffects: {Maintenance: Evict}":            "taintEffects[Maintenance]",
	"taintEffects: [NoExecute]":                     "taintEffects: Invalid value: must be a map",
	"taintEffects: {HardwareVFsFailing: NoExecute}": "taintEffects[HardwareVFsFailing]: Forbidden",
	"taintEffects: {hardwareHot: NoExecute}":        "taintEffects[hardwareHot]: Unsupported",
}

func TestBadSettingIsRefusedWithItsPath(t *testing.T) {
	for text, want := range refusals {
		if _, err := settings.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
	_, err := settings.Parse(strings.Repeat(" ", 1<<20+1))
	assert.ErrorContains(t, err, "larger than")
}

func FuzzParse(f *testing.F) {
	f.Add(everySetting)
	for text := range refusals {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := settings.Parse(text)
		gpu := flex
		gpu.MemoryMiB, gpu.MaxVFs, gpu.SRIOV = new(uint64(14248)), 31, sriov.Support{Interface: sriov.I915Prelim, TotalVFs: 31, Sizable: true}
		set, findings := offer.Build(discovery.Inventory{GPUs: []discovery.GPU{gpu}}, nil, func(string) bool { return false }, parsed.On(labels, defaults), offer.Features{Sharing: true})
		if err != nil && len(parsed.Rules) > 0 {
			t.Errorf("rules came with the error %v", err)
		}
		offers := set["0000:03:00.0-0x56c0"].Offers
		if len(offers)+len(findings) == 0 {
			t.Error("the GPU is neither offered nor explained")
		}
		for _, o := range offers {
			for _, r := range []sriov.Range{o.MemoryMiB, o.Millicores} {
				if r.Default < r.Min || r.Default > r.Max || r.Max > r.Total {
					t.Errorf("%s has the range %+v", o.Name, r)
				}
			}
		}
	})
}
