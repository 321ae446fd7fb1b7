//go:build e2e

// These tests need root and /dev/fuse. They run in namespaces of their own.
package server_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/pci"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

const (
	pf       = "sys/bus/pci/devices/0000:03:00.0/"
	unbindXe = "sys/bus/pci/drivers/xe/unbind"
)

// simulator is a gpu-sim process with one Arc Pro B60.
type simulator struct {
	t       *testing.T
	dir     string
	machine string
	log     string
	proc    string
	process *exec.Cmd
}

func TestGPUSim(t *testing.T) {
	for name, test := range map[string]func(*simulator){
		"files": testFiles, "hang": testHungWrite, "tenants": testTenants, "restart": testRestart,
		"VMs": testVMs, "uevents": testUevents, "initial namespace": testInitialNamespace, "snapshot": testSnapshot,
	} {
		t.Run(name, func(t *testing.T) {
			s := &simulator{t: t, dir: t.TempDir(), machine: "--gpus=arc-pro-b60", log: filepath.Join(t.TempDir(), "log"), proc: "/proc"}
			s.start()
			defer s.stop()
			test(s)
		})
	}
}

func testFiles(s *simulator) {
	s.is(s.write(pf+"sriov_numvfs", "8"), syscall.ERANGE)
	s.is(s.write(pf+"vendor", "1"), syscall.EACCES)
	s.is(s.write(pf+"nothing", "1"), syscall.EACCES)
	s.is(os.Remove(s.path(pf+"vendor")), syscall.EPERM)
	_, err := os.Stat(s.path(pf + "virtfn1"))
	s.is(err, syscall.ENOENT)

	s.is(s.write(pf+"sriov_numvfs", "2"), nil)
	s.reads(pf+"sriov_numvfs", "2")
	s.reads(pf+"virtfn1/drm/renderD130/dev", "226:130")
	s.is(s.write("dev/dri/renderD130", "work"), nil)
	s.is(filepath.WalkDir(s.path("."), func(name string, _ fs.DirEntry, err error) error {
		if err == nil {
			_, err = os.Stat(name)
		}
		return err
	}), nil)

	s.run("inject", "write-fails", "--path", "sriov_numvfs", "--errno", "EBUSY", "--times", "1")
	s.is(s.write(pf+"sriov_numvfs", "0"), syscall.EBUSY)
	s.run("reboot")
	s.reads(pf+"sriov_numvfs", "0")
	s.reads("proc/sys/kernel/random/boot_id", s.status().BootID)
	_, err = os.Stat(s.path("dev/dri/renderD130"))
	s.is(err, syscall.ENOENT)
}

func testHungWrite(s *simulator) {
	s.is(s.write(pf+"sriov_numvfs", "2"), nil)
	s.run("inject", "write-hangs", "0000:03:00.1", "--path", "unbind")
	hung := make(chan error, 1)
	go func() { hung <- s.write(unbindXe, "0000:03:00.1") }()
	for s.status().Writes < 2 {
		s.t.Log("waiting for the write to arrive")
	}
	s.is(s.write(unbindXe, "0000:03:00.2"), nil)
	s.reads(pf+"virtfn0/driver/0000:03:00.1/vendor", "0x8086")
	s.run("clear", "write-hangs", "0000:03:00.1", "--path", "unbind")
	s.is(<-hung, nil)
}

func testTenants(s *simulator) {
	s.is(s.write(pf+"sriov_admin/.bulk_profile/exec_quantum_ms", "16"), nil)
	defer s.hold("dri/renderD128", "INTEL_GPU_MODE=monitor")()
	s.is(s.write(pf+"sriov_numvfs", "2"), nil)

	release := s.hold("dri/renderD129", "HOSTNAME=early")
	if got := s.status().GPUs[0].VFs[0].Tenants; !slices.Equal(got, []string{"early"}) {
		s.t.Errorf("tenants are %v, want early", got)
	}
	release()
	defer s.hold("dri/renderD130", "HOSTNAME=late")()
	s.is(s.write(pf+"sriov_numvfs", "0"), nil)
	s.is(s.write(pf+"sriov_numvfs", "2"), nil)

	status := s.status()
	want := []sim.Violation{{Kind: sim.DisabledWhileOpen, Address: "0000:03:00.2", Detail: "held by late"}}
	if !slices.Equal(status.Violations, want) {
		s.t.Errorf("violations are %v, want %v", status.Violations, want)
	}
	if v := status.GPUs[0].VFs[1]; v.Nodes[0] != "renderD131" || len(v.Tenants) > 0 {
		s.t.Errorf("the new VF is %+v, want it to skip the minor that is still open", v)
	}
}

func testVMs(s *simulator) {
	machine, err := drm.Open(s.path("sys"), s.path("dev"))
	s.is(err, nil)
	function := machine.Function(gpu)
	s.is(function.Rebind(pci.VFIO, pci.VFIO), nil)
	nodes := s.status().GPUs[0].Nodes
	for _, node := range nodes {
		release := s.hold(node, "HOSTNAME=vm")
		s.is(function.CheckNotInVM(), pci.ErrInVM)
		_, err := os.Stat(s.path("dev/" + nodes[0]))
		s.is(err, nil)
		if got := s.status().GPUs[0].Tenants; !slices.Equal(got, []string{"vm"}) {
			s.t.Errorf("the tenants through %s are %v, want vm", node, got)
		}
		release()
		s.is(function.CheckNotInVM(), nil)
	}
	s.is(function.Rebind(drm.Xe, ""), nil)
}

func testRestart(s *simulator) {
	if out, err := s.command("serve", "--gpus", "igpu").CombinedOutput(); err == nil || !strings.Contains(string(out), "another simulator") {
		s.t.Errorf("a second simulator ended with %v: %s", err, out)
	}
	s.is(s.process.Process.Kill(), nil)
	s.t.Log(s.process.Wait())
	_, err := os.ReadDir(s.path("sys"))
	s.is(err, syscall.ENOTCONN)
	s.start()
	s.reads(pf+"vendor", "0x8086")
}

func (s *simulator) start() {
	s.process = s.command("serve", s.machine, "--watch-proc", s.proc)
	log, err := os.Create(s.log)
	s.is(err, nil)
	s.t.Cleanup(func() { _ = log.Close() })
	s.process.Stderr = io.MultiWriter(log, s.t.Output())
	s.is(s.process.Start(), nil)
	s.run("wait", "--timeout", "30s")
}

// stop also checks that SIGTERM leaves neither a mount nor a socket.
func (s *simulator) stop() {
	s.is(s.process.Process.Signal(syscall.SIGTERM), nil)
	s.is(s.process.Wait(), nil)
	s.is(os.Remove(s.path(".")), nil)
	s.is(os.Remove(s.dir), nil)
}

// hold starts a process that has a node open as it would in a container, until release is called.
func (s *simulator) hold(node, variable string) (release func()) {
	const script = `mount -t tmpfs tmpfs /dev; mkdir -p "${2%/*}"; touch "$2"; mount --bind "$1" "$2"; exec 3<>"$2"; echo; read -r _ || :`
	cmd := exec.Command("sh", "-ec", script, "sh", s.path("dev/"+node), "/dev/"+node)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), variable}
	// Go also makes every mount private in the new namespace, so the host's /dev is safe.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	cmd.Stderr = s.t.Output()
	stdin, err := cmd.StdinPipe()
	s.is(err, nil)
	stdout, err := cmd.StdoutPipe()
	s.is(err, nil)
	s.is(cmd.Start(), nil)
	_, err = bufio.NewReader(stdout).ReadString('\n')
	s.is(err, nil)
	return func() { s.is(errors.Join(stdin.Close(), cmd.Wait()), nil) }
}

func (s *simulator) command(args ...string) *exec.Cmd {
	return exec.Command(os.Getenv(binaryVariable), append(args, "--dir", s.dir)...)
}

func (s *simulator) run(args ...string) []byte {
	s.t.Helper()
	out, err := s.command(args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("gpu-sim %v: %v\n%s", args, err, out)
	}
	return out
}

func (s *simulator) status() sim.Status {
	var status sim.Status
	s.is(json.Unmarshal(s.run("status", "-o", "json"), &status), nil)
	return status
}

func (s *simulator) path(name string) string { return filepath.Join(s.dir, "root", name) }

func (s *simulator) write(name, value string) error {
	return os.WriteFile(s.path(name), []byte(value+"\n"), 0o644)
}

func (s *simulator) reads(name, want string) {
	s.t.Helper()
	if got, err := os.ReadFile(s.path(name)); err != nil || string(got) != want+"\n" {
		s.t.Errorf("%s reads %q, %v, want %q", name, got, err, want)
	}
}

func (s *simulator) is(err, want error) {
	s.t.Helper()
	if !errors.Is(err, want) {
		s.t.Fatalf("got error %v, want %v", err, want)
	}
}
