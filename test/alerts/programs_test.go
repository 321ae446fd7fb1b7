//go:build integration

package alerts

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// server is a program that listens on a loopback address.
type server struct {
	address, logPath string
	command          []string
	process          *exec.Cmd
}

func (c *cluster) newServer(t *testing.T) *server {
	address, err := c.ReserveAddress()
	assert.NoError(t, err)
	s := &server{address: address, logPath: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		if s.process == nil {
			return
		}
		s.kill()
		// A program that is killed has no exit code to tell of a race.
		if strings.Contains(s.log(t), "WARNING: DATA RACE") {
			t.Errorf("%s has a data race", s.command[0])
		}
		if t.Failed() {
			t.Logf("%s:\n%s", s.command[0], s.log(t))
		}
	})
	return s
}

func (s *server) start(t *testing.T) {
	log, err := os.OpenFile(s.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	assert.NoError(t, err)
	defer func() { _ = log.Close() }()
	process := exec.Command(s.command[0], s.command[1:]...)
	process.Stdout, process.Stderr = log, log
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	assert.NoError(t, process.Start())
	s.process = process
	eventually(t, s.command[0]+" listens", func() bool {
		conn, err := net.Dial("tcp", s.address)
		return err == nil && conn.Close() == nil
	})
}

func (s *server) kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
}

func (s *server) log(t *testing.T) string {
	log, err := os.ReadFile(s.logPath)
	assert.NoError(t, err)
	return string(log)
}

func (s *server) waitForLog(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the log has "+text, func() bool { return strings.Contains(s.log(t), text) })
}

// post returns 0 if there was no reply.
func (s *server) post(path, token, body string) (status int) {
	request, err := http.NewRequest(http.MethodPost, "http://"+s.address+path, strings.NewReader(body))
	if err != nil {
		return 0
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

// buildController uses the test's own flags, so that the program has the race detector too, and shares Go's cache.
func buildController(t *testing.T) string {
	info, found := debug.ReadBuildInfo()
	if !found || len(info.Settings) == 0 {
		t.Fatal("The test does not know how it was built")
	}
	program := filepath.Join(t.TempDir(), "controller")
	args := []string{"build", "-buildvcs=false", "-o", program}
	for _, setting := range info.Settings {
		if slices.Contains([]string{"-race", "-trimpath", "-gcflags"}, setting.Key) {
			args = append(args, setting.Key+"="+setting.Value)
		}
	}
	run(t, "go", append(args, root+"/cmd/controller")...)
	return program
}

// startController runs the chart's command line under the chart's service account.
func (c *cluster) startController(t *testing.T, program string, flags ...string) *server {
	deployment, err := c.admin.Core.AppsV1().Deployments(namespace).Get(t.Context(), "intel-gpu-dra-controller", metav1.GetOptions{})
	assert.NoError(t, err)
	s := c.newServer(t)
	s.command = slices.Concat([]string{program}, deployment.Spec.Template.Spec.Containers[0].Command[1:], []string{
		"--probe-address=", "--alert-address=" + s.address, "--kubeconfig=" + c.kubeconfig(t, "controller"),
	}, flags)
	s.start(t)
	return s
}

// startAlertmanager runs the manual's configuration, at a faster pace.
func (c *cluster) startAlertmanager(t *testing.T, webhook *server, tokenFile string) *server {
	manual, err := os.ReadFile(root + "/docs/alerts.md")
	assert.NoError(t, err)
	_, config, _ := strings.Cut(string(manual), "```yaml\n")
	config, _, _ = strings.Cut(config, "```")
	for pattern, replacement := range map[string]string{
		`(url: http://)[^/]+`:           webhook.address,
		`(credentials_file: ).+`:        tokenFile,
		`(group_(?:wait|interval): ).+`: "200ms",
	} {
		expression := regexp.MustCompile(pattern)
		if !expression.MatchString(config) {
			t.Fatalf("the manual's configuration has no %s", pattern)
		}
		config = expression.ReplaceAllString(config, "${1}"+replacement)
	}
	dir := t.TempDir()
	s := c.newServer(t)
	s.command = []string{
		filepath.Join(c.bin, "alertmanager"), "--config.file=" + writeFile(t, filepath.Join(dir, "config.yaml"), config),
		"--storage.path=" + dir, "--web.listen-address=" + s.address, "--cluster.listen-address=",
	}
	s.start(t)
	return s
}

// alert is what Prometheus sends to Alertmanager.
type alert struct {
	name, sensor string
	start        time.Time
}

func (a alert) json(status string, end time.Time) string {
	return fmt.Sprintf(`{"status":%q,"startsAt":%q,"endsAt":%q,"labels":{"alertname":%q,"sensor":%q,"node":%q,"pci_bdf":"03:00.0","pci_dev":"0x56C0"}}`,
		status, a.start.Format(time.RFC3339Nano), end.Format(time.RFC3339Nano), a.name, a.sensor, node)
}

func (s *server) fire(t *testing.T, name, sensor string) alert {
	a := alert{name: name, sensor: sensor, start: time.Now()}
	s.send(t, a.json("firing", a.start.Add(time.Hour)))
	return a
}

func (s *server) resolve(t *testing.T, a alert) {
	s.send(t, a.json("resolved", time.Now()))
}

func (s *server) send(t *testing.T, alert string) {
	if status := s.post("/api/v2/alerts", "", "["+alert+"]"); status != http.StatusOK {
		t.Fatalf("Alertmanager answered %d to %s", status, alert)
	}
}
