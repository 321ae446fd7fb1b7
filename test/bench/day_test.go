//go:build bench

package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	minutesInADay = 24 * 60

	// The service's peak fills its quota. An autoscaler follows its load.
	replicaMillicores, peakReplicas, nightlyLoad = 500, 320, 0.25
	peakMinute, rescaleMinutes                   = 16 * 60, 5

	// The batch team always has this many jobs waiting.
	backlog         = 40
	checkpointEvery = 30 * time.Minute

	// A notebook works and rests in turn, for these many minutes on average.
	notebooks, meanWork, meanRest = 300, 15, 60
)

// team is a namespace. Its quota is in millicores.
type team struct {
	name  string
	quota int
	grace time.Duration
}

// The three quotas add up to the fleet.
var (
	serviceTeam  = team{"service", 160 * wholeGPU, 30 * time.Second}
	batchTeam    = team{"batch", 160 * wholeGPU, time.Minute}
	notebookTeam = team{"notebooks", 80 * wholeGPU, 30 * time.Second}
	teams        = []team{serviceTeam, batchTeam, notebookTeam}
)

// ask is what a pod asks for.
type ask struct {
	job
	vf bool
}

func (a ask) parameters() v1alpha2.GpuClaimParametersSpec {
	spec := a.job.parameters()
	if a.vf {
		spec.Type = "vf"
	}
	return spec
}

// batchJob goes back to its last checkpoint when it is evicted.
type batchJob struct {
	ask
	length, done time.Duration
}

// notebook is open for a part of the day. One that is open at midnight is so at both ends of it.
type notebook struct {
	ask
	open, working [minutesInADay]bool
}

// day is what three teams want, whatever they get.
type day struct {
	replicas  [minutesInADay]int
	notebooks []*notebook
	// jobs draws the batch team's next job.
	jobs *rand.Rand
}

func newDay(seed uint64) *day {
	d, random := &day{jobs: rand.New(rand.NewPCG(seed, 1))}, rand.New(rand.NewPCG(seed, 2))
	for minute := 0; minute < minutesInADay; minute += rescaleMinutes {
		curve := (1 + math.Cos(2*math.Pi*float64(minute-peakMinute)/minutesInADay)) / 2
		load := (nightlyLoad + (1-nightlyLoad)*curve) * (0.97 + 0.06*random.Float64())
		copy(d.replicas[minute:], slices.Repeat([]int{int(min(1, load) * peakReplicas)}, rescaleMinutes))
	}
	for range notebooks {
		d.notebooks = append(d.notebooks, drawNotebook(random))
	}
	return d
}

// drawNotebook opens one between 8:00 and 18:00, for 2 to 12 hours. One in ten has a whole GPU, and the others a VF.
func drawNotebook(random *rand.Rand) *notebook {
	n := &notebook{ask: ask{job{1, wholeGPU / 4, 2}, true}}
	if random.IntN(10) == 0 {
		n.ask = ask{job: job{1, wholeGPU, 8}}
	}
	opens, working := 8*60+random.IntN(10*60), true
	for minute := range 2*60 + random.IntN(10*60) {
		at := (opens + minute) % minutesInADay
		n.open[at], n.working[at] = true, working
		if working {
			working = random.IntN(meanWork) != 0
		} else {
			working = random.IntN(meanRest) == 0
		}
	}
	return n
}

// nextJob takes 1, 2 or 4 whole GPUs, for half an hour to 4 hours.
func (d *day) nextJob() *batchJob {
	gpus := []int{1, 1, 1, 2, 4}[d.jobs.IntN(5)]
	return &batchJob{ask: ask{job: job{gpus, wholeGPU, 8 * int64(gpus)}}, length: time.Duration(30+d.jobs.IntN(211)) * time.Minute}
}
