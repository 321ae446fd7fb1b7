// Package fdinfo reads from procfs what DRM clients use, and in whose cgroups they run.
package fdinfo

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// ID tells one open of a GPU from all others. Descriptors that were duplicated, inherited or passed
// on have the same.
type ID struct {
	Address string
	Number  uint64
}

// Client is one open of a GPU.
type Client struct {
	ID
	// Memory is nil if the kernel does not tell.
	Memory *Memory
	// Engines is by class, under i915's names. It is empty on a VF of xe.
	Engines map[string]Engine
}

// Memory is resident bytes: of the GPU's own memory if it has any, and otherwise of the system's.
type Memory struct {
	// Shared may be counted by other clients too.
	Private, Shared uint64
}

// Plus returns the least that two holders can have together, since their shared buffers may be the same.
func (m Memory) Plus(other Memory) Memory {
	return Memory{Private: m.Private + other.Private, Shared: max(m.Shared, other.Shared)}
}

// Bytes returns all of it.
func (m Memory) Bytes() uint64 { return m.Private + m.Shared }

// Engine holds the counters of a class of engines.
type Engine struct {
	// Busy is in cycles if InCycles, and otherwise in nanoseconds. It adds up all engines of the class.
	Busy     uint64
	InCycles bool
	// Clock is the GPU's time, in cycles.
	Clock    uint64
	Capacity uint64
}

type region struct{ resident, shared, purgeable uint64 }

// Parse reads a file of /proc/PID/fdinfo. It reports false unless that is of a client of xe or i915.
func Parse(text string) (Client, bool) {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		if line, ours := strings.CutPrefix(line, "drm-"); ours {
			key, value, _ := strings.Cut(line, ":")
			values[key] = strings.TrimSpace(value)
		}
	}
	number, err := strconv.ParseUint(values["client-id"], 10, 64)
	driver := values["driver"]
	if err != nil || values["pdev"] == "" || driver != "xe" && driver != "i915" {
		return Client{}, false
	}
	// A clone does not keep the whole text alive.
	return Client{ID: ID{strings.Clone(values["pdev"]), number}, Memory: memoryOf(values), Engines: enginesOf(values)}, true
}

func memoryOf(values map[string]string) *Memory {
	var local, system []region
	for key, value := range values {
		name, isRegion := strings.CutPrefix(key, "resident-")
		resident, valid := amount(value)
		if !isRegion || !valid {
			continue
		}
		r := region{resident: resident}
		r.shared, _ = amount(values["shared-"+name])
		r.purgeable, _ = amount(values["purgeable-"+name])
		switch strings.TrimRight(name, "0123456789") {
		case "vram", "local":
			local = append(local, r)
		case "system", "gtt":
			system = append(system, r)
		}
	}
	if local == nil {
		local = system
	}
	if local == nil {
		return nil
	}
	var m Memory
	for _, r := range local {
		// The kernel takes purgeable buffers back when it needs the room.
		held := r.resident - min(r.resident, r.purgeable)
		m.Shared += min(held, r.shared)
		m.Private += held - min(held, r.shared)
	}
	return &m
}

func enginesOf(values map[string]string) map[string]Engine {
	engines := map[string]Engine{}
	for key, value := range values {
		var engine Engine
		var valid bool
		name, inCycles := strings.CutPrefix(key, "cycles-")
		if inCycles {
			engine.InCycles = true
			engine.Clock, valid = amount(values["total-cycles-"+name])
		} else {
			name, valid = strings.CutPrefix(key, "engine-")
			valid = valid && !strings.HasPrefix(name, "capacity-")
		}
		busy, counted := amount(value)
		if valid && counted {
			capacity, _ := amount(values["engine-capacity-"+name])
			engine.Busy, engine.Capacity = busy, max(1, capacity)
			engines[className(name)] = engine
		}
	}
	return engines
}

// Classes names the classes of engines, in the order in which both drivers number them.
func Classes() []string { return []string{"render", "copy", "video", "video-enhance", "compute"} }

func className(name string) string {
	if class := slices.Index([]string{"rcs", "bcs", "vcs", "vecs", "ccs"}, name); class >= 0 {
		return Classes()[class]
	}
	return strings.Clone(name)
}

func amount(text string) (uint64, bool) {
	digits, unit, _ := strings.Cut(text, " ")
	shift := 0
	switch unit {
	case "", "ns":
	case "KiB":
		shift = 10
	case "MiB":
		shift = 20
	default:
		return 0, false
	}
	n, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || n > math.MaxUint64>>shift {
		return 0, false
	}
	return n << shift, true
}
