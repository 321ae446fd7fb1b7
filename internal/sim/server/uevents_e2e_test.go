//go:build e2e

package server_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const gpu = "0000:03:00.0"

// listener is a process that runs the driver's uevent listener.
type listener struct {
	s     *simulator
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

func testUevents(s *simulator) {
	vendor := s.path(pf + "vendor")
	reader, second := s.listen(vendor, syscall.CLONE_NEWNET), s.listen(vendor, syscall.CLONE_NEWNET)
	stranger, besideInit := s.listen(s.path("dev/null"), syscall.CLONE_NEWNET), s.listen(vendor, 0)

	s.run("inject", "wedged", gpu)
	reader.hears("change drm " + gpu + " true")
	second.hears("change drm " + gpu + " true")
	second.stop()
	s.run("inject", "vanish", gpu)
	s.run("clear", "vanish", gpu)
	for _, event := range []string{"remove drm", "remove drm", "unbind pci", "remove pci", "add pci", "add drm", "add drm", "bind pci"} {
		reader.hears(event + " " + gpu + " false")
	}
	stranger.heardNothing()
	besideInit.heardNothing()
	s.logs("namespace of pid 1")

	reader.stop()
	s.holdsNoNamespace()
}

// testInitialNamespace makes a namespace of the test's own look like the machine's.
func testInitialNamespace(s *simulator) {
	s.stop()
	s.proc = s.t.TempDir()
	core := filepath.Join(s.proc, "sys/net/core")
	s.is(os.MkdirAll(core, 0o755), nil)
	s.is(os.WriteFile(filepath.Join(core, "netdev_max_backlog"), nil, 0o644), nil)
	last, err := os.ReadFile("/proc/sys/kernel/ns_last_pid")
	s.is(err, nil)
	next, err := strconv.Atoi(strings.TrimSpace(string(last)))
	s.is(err, nil)
	names := []string{"self", "1"}
	for pid := range 1000 {
		names = append(names, strconv.Itoa(next+pid))
	}
	for _, name := range names {
		s.is(os.Symlink("/proc/"+name, filepath.Join(s.proc, name)), nil)
	}
	s.start()

	reader := s.listen(s.path(pf+"vendor"), syscall.CLONE_NEWNET)
	s.run("inject", "wedged", gpu)
	s.logs("the machine's own network namespace")
	reader.heardNothing()
}

func (s *simulator) listen(file string, namespaces uintptr) listener {
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = []string{listenVariable + "=" + file}, s.t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	out, in, err := os.Pipe()
	s.is(err, nil)
	s.t.Cleanup(func() { _ = out.Close() })
	s.is(out.SetReadDeadline(time.Now().Add(time.Minute)), nil)
	cmd.Stdout = in
	s.is(cmd.Start(), nil)
	s.is(in.Close(), nil)
	l := listener{s, cmd, bufio.NewScanner(out)}
	s.t.Cleanup(l.stop)
	l.hears("ready")
	return l
}

func (l listener) hears(want string) {
	l.s.t.Helper()
	if !l.lines.Scan() || l.lines.Text() != want {
		l.s.t.Fatalf("heard %q, %v, want %q", l.lines.Text(), l.lines.Err(), want)
	}
}

func (l listener) stop() {
	_ = l.cmd.Process.Kill()
	_ = l.cmd.Wait()
}

func (l listener) heardNothing() {
	l.s.t.Helper()
	if l.stop(); l.lines.Scan() {
		l.s.t.Errorf("heard %q, want nothing", l.lines.Text())
	}
}

func (s *simulator) logs(want string) {
	s.t.Helper()
	s.eventually("the log has "+want, func() bool {
		log, err := os.ReadFile(s.log)
		return err == nil && strings.Contains(string(log), want)
	})
}

// holdsNoNamespace looks for a thread, a descriptor or a socket that could keep one alive.
func (s *simulator) holdsNoNamespace() {
	home, err := os.Readlink("/proc/self/ns/net")
	s.is(err, nil)
	dir := fmt.Sprint("/proc/", s.process.Process.Pid)
	s.eventually("the simulator holds no namespace", func() bool {
		threads, _ := filepath.Glob(dir + "/task/*/ns/net")
		fds, _ := filepath.Glob(dir + "/fd/*")
		return !slices.ContainsFunc(append(threads, fds...), func(link string) bool {
			target, _ := os.Readlink(link)
			protocol := make([]byte, 32)
			_, _ = unix.Getxattr(link, "system.sockprotoname", protocol)
			return strings.HasPrefix(target, "net:") && target != home || strings.HasPrefix(string(protocol), "NETLINK")
		})
	})
}

func (s *simulator) eventually(what string, done func() bool) {
	s.t.Helper()
	ticker, deadline := time.NewTicker(10*time.Millisecond), time.Now().Add(30*time.Second)
	defer ticker.Stop()
	for !done() {
		if (<-ticker.C).After(deadline) {
			s.t.Fatalf("timed out until %s", what)
		}
	}
}
