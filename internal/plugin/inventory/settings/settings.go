// Package settings reads the admin's rules for how GPUs are offered and tainted.
package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Settings is the content of the plugin's ConfigMap.
type Settings struct {
	// Rules apply in order. A later one overrides the fields that it sets.
	Rules []Rule `json:"-"`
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
	SharedDevNum        *uint64         `json:"sharedDevNum"`
	MemoryBudgetMiB     *uint64         `json:"memoryBudgetMiB"`
	Policy              *offer.Policy   `json:"policy"`
	PolicyResource      *offer.Resource `json:"policyResource"`

	gpus *regexp.Regexp
}

// Parse reads settings from YAML. An error names the path of each bad one.
func Parse(text string) (Settings, error) {
	if len(text) > maxBytes {
		return Settings{}, fmt.Errorf("the settings are larger than %d bytes", maxBytes)
	}
	data, err := yamldoc.Only([]byte(text))
	if err == nil {
		data, err = yaml.YAMLToJSONStrict(data)
	}
	if err != nil {
		return Settings{}, err
	}
	// The decoder's errors leave out indexes, so each rule is decoded alone.
	var file struct {
		Settings
		Rules []json.RawMessage `json:"rules"`
	}
	problems := decode(nil, data, &file)
	s := file.Settings
	if len(file.Rules) > maxRules {
		return Settings{}, field.TooMany(field.NewPath("rules"), len(file.Rules), maxRules)
	}
	s.Rules = make([]Rule, len(file.Rules))
	for i, rule := range file.Rules {
		problems = append(problems, decode(field.NewPath("rules").Index(i), rule, &s.Rules[i])...)
	}
	if len(problems) == 0 {
		problems = s.validate()
	}
	if len(problems) > 0 {
		return Settings{}, problems.ToAggregate()
	}
	return s, nil
}

func decode[T any](path *field.Path, data []byte, into *T) (problems field.ErrorList) {
	unknown, err := strictjson.UnmarshalStrict(data, into)
	for _, err := range unknown {
		if named, ok := errors.AsType[strictjson.FieldError](err); ok {
			problems = append(problems, field.Forbidden(path.Child(named.FieldPath()), "there is no such setting"))
		}
	}
	if err == nil {
		return problems
	}
	detail := err.Error()
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if name := strings.TrimPrefix(mismatch.Field, "Settings."); name != "" {
			path = path.Child(name)
		}
		detail = fmt.Sprintf("must be %s, not %s", inWords(mismatch.Type.Kind()), mismatch.Value)
	}
	return append(problems, field.Invalid(cmp.Or(path, field.NewPath("settings")), field.OmitValueType{}, detail))
}

func inWords(kind reflect.Kind) string {
	return cmp.Or(map[reflect.Kind]string{
		reflect.String: "text (in quotes, if it looks like something else)", reflect.Bool: "true or false",
		reflect.Slice: "a list", reflect.Map: "a map", reflect.Struct: "a map",
	}[kind], "a whole number that is not negative")
}

// On returns the rules for a node with these labels, on top of defaults.
func (s Settings) On(nodeLabels map[string]string, defaults offer.Config) offer.Rules {
	isForOthers := func(rule Rule) bool {
		return !labels.SelectorFromValidatedSet(rule.NodeSelector).Matches(labels.Set(nodeLabels))
	}
	return nodeRules{defaults, slices.DeleteFunc(slices.Clone(s.Rules), isForOthers)}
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
	aliases := []string{entry.Model, entry.Product, id, strings.TrimPrefix(id, "0x"), gpu.Address, strings.TrimPrefix(gpu.Address, "0000:"), names.UID(gpu.Address, gpu.DeviceID)}
	return slices.ContainsFunc(aliases, r.gpus.MatchString)
}

func (r Rule) applyTo(config *offer.Config) {
	if r.Modes != nil {
		config.Uses = r.Modes
	}
	if r.VFCounts != nil {
		config.VFCounts = r.VFCounts
	}
	config.Exclude = ptr.Deref(r.Exclude, config.Exclude)
	config.Sizing = ptr.Deref(r.VFSizing, config.Sizing)
	config.DefaultVF.MemoryMiB = ptr.Deref(r.DefaultVFMemoryMiB, config.DefaultVF.MemoryMiB)
	config.DefaultVF.Millicores = ptr.Deref(r.DefaultVFMillicores, config.DefaultVF.Millicores)
	config.MaxShares = ptr.Deref(r.MaxShares, config.MaxShares)
	config.SharedDevNum = ptr.Deref(r.SharedDevNum, config.SharedDevNum)
	config.MemoryBudgetMiB = ptr.Deref(r.MemoryBudgetMiB, config.MemoryBudgetMiB)
	config.Policy = ptr.Deref(r.Policy, config.Policy)
	config.PolicyResource = ptr.Deref(r.PolicyResource, config.PolicyResource)
}
