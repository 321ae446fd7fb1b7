package health

import "time"

// powerWindow is the least time over which power is averaged. A burst of uevents brings reads
// closer together than the energy counter moves.
const powerWindow = time.Second

// Vitals is what the last read of a GPU has measured. A GPU that sleeps has none.
type Vitals struct {
	// Celsius is by sensor.
	Celsius map[string]int
	Watts   *float64

	microjoules *uint64
	at          time.Time
}

func (v Vitals) next(r reading, now time.Time) Vitals {
	next := Vitals{Celsius: map[string]int{}, microjoules: r.microjoules, at: now}
	for _, s := range r.sensors {
		next.Celsius[s.label] = s.celsius
	}
	// A rebind starts the counter again.
	if v.microjoules == nil || r.microjoules == nil || *r.microjoules < *v.microjoules {
		return next
	}
	if elapsed := now.Sub(v.at); elapsed >= powerWindow {
		next.Watts = new(float64(*r.microjoules-*v.microjoules) / float64(elapsed.Microseconds()))
	} else {
		next.Watts, next.microjoules, next.at = v.Watts, v.microjoules, v.at
	}
	return next
}

// Vitals returns those of each GPU, by UID.
func (m *Monitor) Vitals() map[string]Vitals {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := map[string]Vitals{}
	for uid, gpu := range m.gpus {
		all[uid] = gpu.vitals
	}
	return all
}
