package hours

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// leader is a controller that samples and saves, whatever others do.
type leader struct {
	Sampler
	Meter
	// skew is how far its clock is off.
	skew time.Duration
	// read is the day that it is about to write, as it has read it.
	read *storedDay
}

type storedDay struct {
	date    time.Time
	day     v1alpha2.GpuDay
	version int
}

// world has one GPU that namespace "steady" always holds and one more, of a model of their own, and GPUs on which anything goes.
type world struct {
	*rand.Rand
	now   time.Time
	nodes []Node
	store map[time.Time]storedDay
	// watched has the seconds that some leader has seen pass, by its own clock.
	watched map[int64]bool
}

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2026, 1, 31, 23, 0, 0, 0, time.UTC), store: map[time.Time]storedDay{}, watched: map[int64]bool{}}
	w.nodes = []Node{newNode("0", "1"), newNode("0", "1", "2"), newNode("0")}
	for uid, gpu := range w.nodes[0].State.Spec.AllocatableDevices {
		gpu.Model = "Steady"
		w.nodes[0].State.Spec.AllocatableDevices[uid] = gpu
	}
	w.nodes[0].reserve("steady", "steady", share("0", 1000, memoryMiB))
	return w
}

func (w *world) disturb() {
	index := 1 + w.IntN(2)
	node, gpu, claim := w.nodes[index], fmt.Sprint(w.IntN(3)), fmt.Sprint(index, "-", w.IntN(8))
	switch w.IntN(6) {
	case 0, 1:
		node.reserve([]string{"a", "b", "c", ""}[w.IntN(4)], claim, share(gpu, 1+w.Uint64N(1000), w.Uint64N(2)*w.Uint64N(memoryMiB)))
	case 2:
		delete(node.State.Spec.AllocatedClaims, claim)
	case 3:
		node.taint(gpu, []string{"Maintenance", names.ReasonWedged}[w.IntN(2)])
	case 4:
		clear(node.State.Spec.TaintedDevices)
	default:
		node.Object.Spec.Unschedulable = w.IntN(4) == 0
	}
}

func (w *world) sample(l *leader) {
	now := w.now.Add(l.skew)
	_, seconds := l.Note(now, l.Sample(w.nodes, byName))
	for i := range min(seconds, int64(maxStep.Seconds())) {
		w.watched[now.Unix()-1-i] = true
	}
}

// save does half of a save: it reads, or it writes as the API server would let it.
func (w *world) save(l *leader, hearsAnswer bool) {
	if l.read == nil {
		if days := l.Unsaved(); len(days) > 0 {
			l.read = new(w.store[days[0]])
			l.read.date = days[0]
		}
		return
	}
	read := *l.read
	if l.read = nil; w.store[read.date].version == read.version {
		w.store[read.date] = storedDay{read.date, l.AddTo(read.date, read.day), read.version + 1}
		if hearsAnswer {
			l.Saved(read.date)
		}
	}
}

// check returns the seconds that were counted.
func (w *world) check(t *testing.T) (counted int64) {
	t.Helper()
	var days []v1alpha2.GpuDay
	for _, date := range slices.SortedFunc(maps.Keys(w.store), time.Time.Compare) {
		day, watched := w.store[date].day, int64(0)
		mustAddUp(t, day.GpuTotals)
		for second := day.From.Unix(); second < day.Until.Unix(); second++ {
			if w.watched[second] {
				watched++
			}
		}
		if day.CountedSeconds > watched || day.From.Time.Before(date) || day.Until.After(date.Add(Day)) {
			t.Fatalf("%s has %d seconds from %s to %s, of which %d were watched", date, day.CountedSeconds, day.From, day.Until, watched)
		}
		assert.Equal(t, amount(1000*day.CountedSeconds, memoryMiB*day.CountedSeconds), partsOf(day.GpuTotals)["steady"])
		days, counted = append(days, day), counted+day.CountedSeconds
	}
	report := Summarize(days, Query{By: ByDay, Last: DayOf(w.now).Add(Day)}, w.now)
	explained := counted
	for _, gap := range report.Gaps {
		explained += gap.Seconds
	}
	assert.Equal(t, secondsBetween(report.From, report.Until), explained)
	return counted
}

func TestNothingCountsTwiceWhateverLeadersDo(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, leaders := newWorld(seed), []*leader{{}, {}}
			for range 600 {
				w.now = w.now.Add(time.Duration(w.Int64N(int64(20 * time.Second))))
				w.disturb()
				for i, l := range leaders {
					switch dice := w.IntN(200); {
					case dice < 3:
						leaders[i] = &leader{}
					case dice < 5:
						l.skew = time.Duration(w.IntN(600)-300) * time.Second
					case dice < 6:
						w.now = w.now.Add(time.Duration(w.IntN(3000)) * time.Second)
					case dice < 50:
						w.save(l, w.IntN(4) > 0)
					case dice < 170:
						w.sample(l)
					}
				}
			}
			if w.check(t) == 0 {
				t.Error("nothing was counted")
			}
		})
	}
}

func TestNothingIsLostWhileOneLeaderLives(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, l := newWorld(seed), &leader{}
			began := w.now
			w.sample(l)
			for range 600 {
				w.now = w.now.Add(time.Duration(w.Int64N(int64(20 * time.Second))))
				w.disturb()
				if w.sample(l); w.IntN(5) == 0 {
					w.save(l, w.IntN(3) > 0)
				}
			}
			for len(l.Unsaved()) > 0 {
				w.save(l, true)
			}
			assert.Equal(t, secondsBetween(began, w.now), w.check(t))
			assert.Equal(t, 2, len(w.store))
		})
	}
}

func TestADayStaysWithinItsBoundsAndStillAddsUp(t *testing.T) {
	random, start := rand.New(rand.NewPCG(1, 0)), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	var l leader
	var day v1alpha2.GpuDay
	for step := range 12 {
		var nodes []Node
		for i := range 400 {
			node := newNode("0")
			gpu := node.State.Spec.AllocatableDevices["0"]
			gpu.Model = fmt.Sprint(random.IntN(30+step), strings.Repeat("<é", 100))
			node.State.Spec.AllocatableDevices["0"] = gpu
			node.reserve(fmt.Sprintf("%063d", random.Uint64()), fmt.Sprint(step, "-", i), share("0", 100, 100))
			nodes = append(nodes, node)
		}
		l.Note(start.Add(time.Duration(step)*time.Second), l.Sample(nodes, func(c Claim) types.UID { return types.UID(c.Namespace[63-36:]) }))
		day = l.AddTo(start, day)
		mustAddUp(t, day.GpuTotals)
	}
	assert.Equal(t, maxModels+1, len(day.Models))
	if count := len(day.Namespaces); count <= maxTenancies || count > maxTenancies+maxModels+1 {
		t.Errorf("the day has %d entries", count)
	}
	assert.Equal(t, day, new(Meter).AddTo(start, day))

	// No entry is larger than a whole day of 10,000 GPUs of the largest size.
	most := amount(10000*1000*86400, 10000*maxMiB*86400)
	for i := range day.Namespaces {
		day.Namespaces[i].Booked, day.Namespaces[i].Measured, day.Namespaces[i].Used = most, most, most
	}
	data, err := json.Marshal(day)
	if assert.NoError(t, err); len(data) > 1<<20 {
		t.Errorf("the day takes %d bytes", len(data))
	}
}

func TestUnsavedTimeIsBounded(t *testing.T) {
	var m Meter
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := range 1001 {
		m.Note(start.Add(time.Duration(i)*time.Second), v1alpha2.GpuTotals{})
	}
	day := m.AddTo(start, v1alpha2.GpuDay{})
	assert.Equal(t, []int64{maxUnsaved, 1000}, []int64{day.CountedSeconds, secondsBetween(start, day.Until.Time)})
}

func TestASuspendedMachineCountsNothing(t *testing.T) {
	var m Meter
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, second := range []time.Duration{0, 15, 3600, 3615} {
		m.Note(start.Add(second*time.Second), v1alpha2.GpuTotals{})
	}
	assert.Equal(t, 30, m.AddTo(start, v1alpha2.GpuDay{}).CountedSeconds)
}
