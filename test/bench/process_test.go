//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

type process struct {
	cluster
	pid  int
	stop func()
}

// start runs a program and its children until the benchmark ends, and shows their log if that fails.
func (c cluster) start(env []string, program string, args ...string) process {
	log, err := os.CreateTemp(c.b.TempDir(), "log")
	c.must(err)
	command := exec.Command(program, args...)
	command.Env, command.Stdout, command.Stderr, command.SysProcAttr = append(os.Environ(), env...), log, log, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	c.must(command.Start())
	p := process{c, command.Process.Pid, sync.OnceFunc(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGTERM)
		_, _ = command.Wait(), log.Close()
		if text, _ := os.ReadFile(log.Name()); c.b.Failed() {
			c.b.Logf("%s:\n%s", program, text[max(0, len(text)-2000):])
		}
	})}
	c.b.Cleanup(p.stop)
	return p
}

// cpu is more exact than the ticks in the process's stat file. Go's threads do not end.
func (p process) cpu() (total time.Duration) {
	threads, err := procfs.AllThreads(p.pid)
	p.must(err)
	for _, thread := range threads {
		stat, err := thread.Schedstat()
		p.must(err)
		total += time.Duration(stat.RunningNanoseconds)
	}
	return total
}

// memoryMiB is resident memory.
func (p process) memoryMiB() (now, peak float64) {
	proc, err := procfs.NewProc(p.pid)
	p.must(err)
	status, err := proc.NewStatus()
	p.must(err)
	return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
}

// awaitRest returns once the process has done next to nothing for a while.
func (p process) awaitRest() {
	const while, little = 300 * time.Millisecond, 3 * time.Millisecond
	since, before := time.Now(), p.cpu()
	p.await(fmt.Sprint("process ", p.pid, " to rest"), func() bool {
		if now := p.cpu(); now-before > little {
			since, before = time.Now(), now
		}
		return time.Since(since) >= while
	})
}
