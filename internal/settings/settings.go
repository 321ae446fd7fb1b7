// Package settings reads the admin's rules for how GPUs are offered and tainted.
package settings

import (
	"errors"
	"regexp"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Settings is the content of the plugin's ConfigMap.
type Settings struct {
	// Rules apply in order. A later one overrides the fields that it sets.
	Rules []Rule `json:"rules"`
	// TaintEffects is by reason.
	TaintEffects map[string]resourceapi.DeviceTaintEffect `json:"taintEffects"`
}

// Rule sets some fields for the GPUs that it matches.
type Rule struct {
	NodeSelector map[string]string `json:"nodeSelector"`
	// GPUs holds globs over the model, the PCI device ID and the PCI address. Without any, all match.
	GPUs []string `json:"gpus"`

	Exclude             *bool           `json:"exclude"`
	Modes               []offer.Use     `json:"modes"`
	VFCounts            []int           `json:"vfCounts"`
	VFSizing            *sriov.Sizing   `json:"vfSizing"`
	DefaultVFMemoryMiB  *uint64         `json:"defaultVFMemoryMiB"`
	DefaultVFMillicores *uint64         `json:"defaultVFMillicores"`
	MaxShares           *uint64         `json:"maxShares"`
	MemoryBudgetMiB     *uint64         `json:"memoryBudgetMiB"`
	Policy              *offer.Policy   `json:"policy"`
	PolicyResource      *offer.Resource `json:"policyResource"`

	gpus *regexp.Regexp
}

// Parse reads settings from YAML. An error names the path of each bad one.
func Parse(text string) (Settings, error) {
	var s Settings
	data, err := yaml.YAMLToJSONStrict([]byte(text))
	if err != nil {
		return s, err
	}
	unknown, err := json.UnmarshalStrict(data, &s)
	if err = errors.Join(append(unknown, err)...); err != nil {
		return s, err
	}
	if problems := s.validate(); len(problems) > 0 {
		return s, problems.ToAggregate()
	}
	return s, nil
}

// On returns the rules for a node with these labels, on top of defaults.
func (s Settings) On(nodeLabels map[string]string, defaults offer.Config) offer.Rules {
	rules := nodeRules{defaults: defaults}
	for _, rule := range s.Rules {
		if labels.SelectorFromValidatedSet(rule.NodeSelector).Matches(labels.Set(nodeLabels)) {
			rules.rules = append(rules.rules, rule)
		}
	}
	return rules
}

type nodeRules struct {
	defaults offer.Config
	rules    []Rule
}

func (n nodeRules) For(gpu discovery.GPU) offer.Config {
	config := n.defaults
	for _, rule := range n.rules {
		if rule.matches(gpu) {
			rule.applyTo(&config)
		}
	}
	return config
}

func (r Rule) matches(gpu discovery.GPU) bool {
	if r.gpus == nil {
		return true
	}
	entry, _ := catalog.Lookup(uint16(gpu.DeviceID))
	// lspci leaves out the domain and the 0x.
	id := gpu.DeviceID.String()
	for _, name := range []string{entry.Model, entry.Product, id, strings.TrimPrefix(id, "0x"), gpu.Address, strings.TrimPrefix(gpu.Address, "0000:"), names.UID(gpu.Address, gpu.DeviceID)} {
		if r.gpus.MatchString(name) {
			return true
		}
	}
	return false
}

func (r Rule) applyTo(config *offer.Config) {
	if r.Modes != nil {
		config.Uses = r.Modes
	}
	if r.VFCounts != nil {
		config.VFCounts = r.VFCounts
	}
	override(&config.Exclude, r.Exclude)
	override(&config.Sizing, r.VFSizing)
	override(&config.DefaultVF.MemoryMiB, r.DefaultVFMemoryMiB)
	override(&config.DefaultVF.Millicores, r.DefaultVFMillicores)
	override(&config.MaxShares, r.MaxShares)
	override(&config.MemoryBudgetMiB, r.MemoryBudgetMiB)
	override(&config.Policy, r.Policy)
	override(&config.PolicyResource, r.PolicyResource)
}

func override[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}
