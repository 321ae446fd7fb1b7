package fdinfo_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
)

const (
	processes, processesPerPod = 5000, 50
	// defaultInterval is the chart's.
	defaultInterval = 15 * time.Second
	// /dev/null stands for the GPU, so the time that a GPU's driver takes over fdinfo is left out.
	nullMajor = 1
)

// BenchmarkScan needs root, to put real processes in cgroups. The baseline reads every fdinfo of
// every process, as a scanner that knew no pods would.
func BenchmarkScan(b *testing.B) {
	uids := startPods(b)
	for _, withGPU := range []int{100, 1000, processes} {
		b.Run(fmt.Sprint("inGPUPods=", withGPU), func(b *testing.B) {
			pods, scanner := fdinfo.Pods{}, fdinfo.NewScanner(fdinfo.Procfs{Root: "/proc", Major: nullMajor}, clock.RealClock{})
			for _, uid := range uids[:withGPU/processesPerPod] {
				pods[uid] = uid
			}
			scan := func() {
				readings, err := scanner.Scan(pods)
				for _, reading := range readings {
					if reading.Partial {
						err = errors.New("a reading is partial")
					}
				}
				if err != nil || len(readings) != len(pods) {
					b.Fatalf("Read %d of %d pods: %v", len(readings), len(pods), err)
				}
			}
			baseline, first := cpuTime(b, readEverything), cpuTime(b, scan)
			each := cpuTime(b, func() {
				for b.Loop() {
					scan()
				}
			}) / float64(b.N)
			b.ReportMetric(100*each/scanner.Rest(defaultInterval).Seconds(), "%core")
			b.ReportMetric(scanner.Rest(defaultInterval).Seconds(), "s-between")
			b.ReportMetric(1000*each, "cpu-ms")
			b.ReportMetric(1000*first, "cpu-ms-first")
			b.ReportMetric(each/baseline, "x-baseline")
		})
	}
}

func readEverything() {
	files, _ := filepath.Glob("/proc/[0-9]*/fdinfo/*")
	for _, file := range files {
		text, _ := os.ReadFile(file)
		fdinfo.Parse(string(text))
	}
}

// cpuTime returns seconds, of all threads and in the kernel too.
func cpuTime(b *testing.B, work func()) float64 {
	now := func() float64 {
		var usage syscall.Rusage
		assert.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	began := now()
	work()
	return now() - began
}

// startPods gives each process one descriptor of the GPU and two others.
func startPods(b *testing.B) (uids []string) {
	hierarchy := "/sys/fs/cgroup"
	if _, err := os.Stat(hierarchy + "/cgroup.controllers"); err != nil {
		hierarchy += "/freezer"
	}
	root, err := os.MkdirTemp(hierarchy, "fdinfo-benchmark-") //nolint:usetesting // It is a cgroup.
	assert.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, os.Remove(root)) })
	output, err := os.Create(filepath.Join(b.TempDir(), "output"))
	assert.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, output.Close()) })
	for pod := range processes / processesPerPod {
		uids = append(uids, fmt.Sprintf("%08d-0000-0000-0000-000000000000", pod))
		cgroup := filepath.Join(root, "pod"+uids[pod])
		assert.NoError(b, os.Mkdir(cgroup, 0o700))
		b.Cleanup(func() { assert.NoError(b, os.Remove(cgroup)) })
		for range processesPerPod {
			sleeper := exec.Command("sleep", "3600")
			sleeper.Stdout, sleeper.Stderr, sleeper.SysProcAttr = output, output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			assert.NoError(b, sleeper.Start())
			b.Cleanup(func() { _ = sleeper.Process.Kill(); _ = sleeper.Wait() })
			assert.NoError(b, os.WriteFile(filepath.Join(cgroup, "cgroup.procs"), []byte(strconv.Itoa(sleeper.Process.Pid)), 0))
		}
	}
	return uids
}
