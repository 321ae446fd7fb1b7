package procwatch

import (
	"fmt"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CheckOpen returns the error with which the kernel would refuse a thread that is looking up a
// node below /dev, if it does so to open a VFIO group. The open itself never reaches the simulator.
func (w *Watcher) CheckOpen(pid uint32, name string) error {
	if isGroup, _ := path.Match("vfio/[0-9]*", name); !isGroup || !w.isOpening(pid) {
		return nil
	}
	w.Scan()
	file, err := w.kernel.Devfs().Open(name)
	if err != nil {
		return err
	}
	return file.Close()
}

// isOpening tells an open from a stat by the system call that the thread waits in.
func (w *Watcher) isOpening(pid uint32) bool {
	// A thread shows as running for the moment between its request and its sleep.
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); runtime.Gosched() {
		call, _ := os.ReadFile(path.Join(w.proc, strconv.Itoa(int(pid)), "syscall"))
		if !strings.HasPrefix(string(call), "running") {
			var number, dir, name, flags uint64
			_, err := fmt.Sscan(string(call), &number, &dir, &name, &flags)
			return err == nil && number == unix.SYS_OPENAT && flags&unix.O_PATH == 0
		}
	}
	return false
}
