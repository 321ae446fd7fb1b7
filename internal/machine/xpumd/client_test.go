package xpumd

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd/xpumdtest"
)

func TestClientFollowsTheDaemon(t *testing.T) {
	daemon := xpumdtest.New(t)
	fakeClock := clocktesting.NewFakeClock(time.Now())
	client := New(daemon.Socket, fakeClock)
	done := make(chan struct{})
	go func() {
		defer close(done)
		client.Run(t.Context())
	}()
	t.Cleanup(func() { <-done })
	expect := func(when string, wantKnown bool, want ...Problem) {
		t.Helper()
		err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, wait.ForeverTestTimeout, true, func(context.Context) (bool, error) {
			fakeClock.Step(maxDelay)
			got, known := client.Problems("AF:00.0")
			return known == wantKnown && slices.Equal(got, want), nil
		})
		if err != nil {
			t.Fatalf("%s: want %v, known=%t: %v", when, want, wantKnown, err)
		}
	}
	healthy := xpumdtest.Device{PCIAddress: gpu}
	unhealthy := xpumdtest.Device{PCIAddress: gpu, Health: []xpumdtest.Health{{Domain: "memory", Severity: xpumdtest.Failed}}}

	expect("before any report", false)
	daemon.Report(unhealthy)
	expect("unhealthy", true, Problem{Domain: "memory", Failed: true})
	daemon.Report(healthy)
	expect("healthy again", true)
	daemon.Stop()
	expect("daemon gone", false)
	daemon.Start()
	expect("daemon back", true)
	daemon.ReportBytes([]byte{0xff, 0xff})
	expect("after garbage", false)
	daemon.Report(healthy)
	expect("after sense again", true)
	daemon.Report()
	expect("GPU not listed", false)
}

func TestAbsentDaemonIsLoggedOnceAndTriedSlowly(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "absent")
	for verbosity, want := range map[int]int{0: 1, 4: 24} {
		synctest.Test(t, func(t *testing.T) {
			logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(verbosity)))
			ctx, cancel := context.WithTimeout(klog.NewContext(t.Context(), logger), 10*time.Minute)
			defer cancel()
			New(socket, clock.RealClock{}).Run(ctx)
			log := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
			if got := strings.Count(log, "No health reports"); got != want {
				t.Errorf("-v=%d: %d lines in ten minutes, want %d:\n%s", verbosity, got, want, log)
			}
		})
	}
}
