// Package compile turns GpuClassParameters and GpuClaimParameters into what the scheduler
// understands. It does no I/O.
package compile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/glob"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// The limits of a deviceSelector. No attribute is longer than 64 bytes.
const (
	maxSelectors  = 64
	maxNameLength = 128
)

// Modes lists the modes that a class admits.
type Modes []v1alpha2.Mode

// ModesOf reads a DeviceClass's annotation. A class without it may admit anything but the monitor.
func ModesOf(class *resourceapi.DeviceClass) Modes {
	var modes Modes
	for mode := range strings.FieldsFuncSeq(class.Annotations[names.ModesAnnotation], func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		modes = append(modes, v1alpha2.Mode(strings.ToLower(mode)))
	}
	return modes
}

// String returns the value of the annotation.
func (m Modes) String() string {
	words := make([]string, len(m))
	for i, mode := range m {
		words[i] = string(mode)
	}
	return strings.Join(words, ",")
}

func (m Modes) admit(mode v1alpha2.Mode) bool {
	return slices.Contains(m, mode) || len(m) == 0 && mode != v1alpha2.ModeMonitor
}

const nothing = "false"

// Closed returns the selectors of a class that admits nothing.
func Closed() []resourceapi.DeviceSelector {
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: nothing}}}
}

// IsClosed reports whether a class has those selectors.
func IsClosed(class *resourceapi.DeviceClass) bool {
	selectors := class.Spec.Selectors
	return len(selectors) == 1 && selectors[0].CEL != nil && selectors[0].CEL.Expression == nothing
}

// CompiledClass is the content of a DeviceClass.
type CompiledClass struct {
	Selectors []resourceapi.DeviceSelector
	Modes     Modes
}

// Class compiles GpuClassParameters. An error says what is wrong with them.
func Class(spec v1alpha2.GpuClassParametersSpec) (CompiledClass, error) {
	if len(spec.DeviceSelector) == 0 {
		spec.DeviceSelector = api.DefaultGpuClassParametersSpec().DeviceSelector
	}
	gpus, vfs, err := patterns(spec.DeviceSelector)
	if err != nil {
		return CompiledClass{}, err
	}
	if spec.Monitor {
		if !slices.Contains(gpus, glob.Everything) {
			return CompiledClass{}, errors.New("spec.deviceSelector cannot narrow a monitor class, which sees every GPU of a node; remove it")
		}
		return CompiledClass{Selectors: selectors(admits(v1alpha2.ModeMonitor)), Modes: Modes{v1alpha2.ModeMonitor}}, nil
	}

	gpuMode := v1alpha2.ModeWhole
	if spec.Shared {
		gpuMode = v1alpha2.ModeShared
	}
	class := CompiledClass{Modes: Modes{v1alpha2.ModeVF}}
	var alternatives []string
	add := func(kind string, patterns []string) {
		if !slices.Contains(patterns, glob.Everything) {
			kind += " && " + namedLike(patterns)
		}
		alternatives = append(alternatives, kind)
	}
	if len(gpus) > 0 {
		class.Modes = Modes{gpuMode, v1alpha2.ModeVF}
		add(anyOf([]string{admits(gpuMode), admits(v1alpha2.ModeVF)}), gpus)
	}
	if len(vfs) > 0 {
		add(admits(v1alpha2.ModeVF), vfs)
	}
	class.Selectors = selectors(anyOf(alternatives))
	if length := len(class.Selectors[0].CEL.Expression); length > resourceapi.CELSelectorExpressionMaxLength {
		return CompiledClass{}, fmt.Errorf("spec.deviceSelector makes a CEL expression of %d bytes, and Kubernetes takes %d; use fewer or shorter names",
			length, resourceapi.CELSelectorExpressionMaxLength)
	}
	return class, nil
}

func patterns(entries []v1alpha2.DeviceSelector) (gpus, vfs []string, err error) {
	if len(entries) > maxSelectors {
		return nil, nil, fmt.Errorf("spec.deviceSelector has %d entries; the limit is %d", len(entries), maxSelectors)
	}
	for i, entry := range entries {
		name := strings.TrimSpace(entry.Name)
		if name == "" || len(name) > maxNameLength {
			return nil, nil, fmt.Errorf("spec.deviceSelector[%d].name must have 1 to %d bytes; \"*\" matches every GPU", i, maxNameLength)
		}
		pattern, err := glob.Pattern(name)
		if err != nil {
			return nil, nil, fmt.Errorf("spec.deviceSelector[%d].name %q %w", i, name, err)
		}
		switch strings.ToLower(strings.TrimSpace(entry.Type)) {
		case api.GpuDeviceType, api.AnyDeviceType:
			gpus = append(gpus, pattern)
		case api.VfDeviceType:
			vfs = append(vfs, pattern)
		default:
			return nil, nil, fmt.Errorf("spec.deviceSelector[%d].type is %.32q; it must be gpu or vf", i, entry.Type)
		}
	}
	return gpus, vfs, nil
}
