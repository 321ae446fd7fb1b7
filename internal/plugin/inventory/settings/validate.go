package settings

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/input/glob"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const (
	maxBytes     = 1 << 20
	maxRules     = 256
	maxGlobs     = 64
	maxGlobBytes = 128
	maxMemoryMiB = 1 << 20
	// MaxVFCounts leaves room for retired offers within the 32 that a GpuAllocationState lists per GPU.
	MaxVFCounts = 8
)

// validate also compiles the globs, and spells each word as the driver does.
func (s *Settings) validate() field.ErrorList {
	var problems field.ErrorList
	for i := range s.Rules {
		problems = append(problems, s.Rules[i].validate(field.NewPath("rules").Index(i))...)
	}
	hardwareReasons := []string{
		names.ReasonWedged, names.ReasonSurvivability, names.ReasonVanished, names.ReasonUnbound,
		names.ReasonCritical, names.ReasonOverheated, names.ReasonPCIeErrors, names.ReasonXpumd,
	}
	for _, reason := range slices.Sorted(maps.Keys(s.TaintEffects)) {
		path, effect := field.NewPath("taintEffects").Key(reason), s.TaintEffects[reason]
		if reason == names.ReasonVFsFailing || reason == names.ReasonHeld || reason == names.ReasonRetired {
			problems = append(problems, field.Forbidden(path, "the driver relies on this reason being NoSchedule"))
		} else if strings.HasPrefix(strings.ToLower(reason), strings.ToLower(names.HardwarePrefix)) && !slices.Contains(hardwareReasons, reason) {
			problems = append(problems, field.NotSupported(path, reason, hardwareReasons))
		}
		problems = append(problems, oneOf(path, &effect, resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute, resourceapi.DeviceTaintEffectNone)...)
		s.TaintEffects[reason] = effect
	}
	return problems
}

func (r *Rule) validate(path *field.Path) field.ErrorList {
	problems := slices.Concat(
		metavalidation.ValidateLabels(r.NodeSelector, path.Child("nodeSelector")),
		r.compileGlobs(path.Child("gpus")),
		oneOf(path.Child("vfSizing"), r.VFSizing, sriov.Exact, sriov.Equal),
		oneOf(path.Child("policy"), r.Policy, offer.Packed, offer.Balanced),
		oneOf(path.Child("policyResource"), r.PolicyResource, offer.Memory, offer.Millicores),
		atMost(path.Child("defaultVFMemoryMiB"), r.DefaultVFMemoryMiB, maxMemoryMiB),
		atMost(path.Child("defaultVFMillicores"), r.DefaultVFMillicores, sriov.Millicores),
		atMost(path.Child("maxShares"), r.MaxShares, sriov.Millicores),
		atMost(path.Child("sharedDevNum"), r.SharedDevNum, sriov.Millicores),
		atMost(path.Child("memoryBudgetMiB"), r.MemoryBudgetMiB, maxMemoryMiB),
	)
	for i := range r.Modes {
		problems = append(problems, oneOf(path.Child("modes").Index(i), &r.Modes[i], offer.UseWhole, offer.UseShared, offer.UseVF, offer.UseVFIO)...)
	}
	if r.Modes != nil && !slices.ContainsFunc(r.Modes, func(use offer.Use) bool { return use != offer.UseVFIO }) {
		problems = append(problems, field.Required(path.Child("modes"), "list whole, shared or vf; to offer nothing, set exclude"))
	}
	if len(r.VFCounts) > MaxVFCounts {
		return append(problems, field.TooMany(path.Child("vfCounts"), len(r.VFCounts), MaxVFCounts))
	}
	for i, count := range r.VFCounts {
		if count < 1 || count > sriov.Millicores {
			problems = append(problems, field.Invalid(path.Child("vfCounts").Index(i), count, "must be from 1 to 1000"))
		}
	}
	return problems
}

func (r *Rule) compileGlobs(path *field.Path) field.ErrorList {
	if len(r.GPUs) > maxGlobs {
		return field.ErrorList{field.TooMany(path, len(r.GPUs), maxGlobs)}
	}
	var problems field.ErrorList
	var patterns []string
	for i, name := range r.GPUs {
		name = strings.TrimSpace(name)
		if name == "" || len(name) > maxGlobBytes {
			problems = append(problems, field.Invalid(path.Index(i), field.OmitValueType{}, "must have 1 to 128 bytes"))
		} else if pattern, err := glob.Pattern(name); err != nil {
			problems = append(problems, field.Invalid(path.Index(i), name, err.Error()))
		} else {
			patterns = append(patterns, pattern)
		}
	}
	if len(patterns) > 0 {
		r.gpus = regexp.MustCompile(glob.Regexp(patterns))
	}
	return problems
}

func oneOf[T ~string](path *field.Path, value *T, words ...T) field.ErrorList {
	if value == nil {
		return nil
	}
	i := slices.IndexFunc(words, func(word T) bool { return strings.EqualFold(string(*value), string(word)) })
	if i < 0 {
		return field.ErrorList{field.NotSupported(path, *value, words)}
	}
	*value = words[i]
	return nil
}

func atMost(path *field.Path, value *uint64, limit uint64) field.ErrorList {
	if value != nil && *value > limit {
		return field.ErrorList{field.Invalid(path, *value, "must be at most "+strconv.FormatUint(limit, 10))}
	}
	return nil
}
