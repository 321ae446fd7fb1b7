package alerts

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/fake"
)

type rig struct {
	t         *testing.T
	client    *fake.Clientset
	events    *record.FakeRecorder
	tokenFile string
	handler   http.Handler
}

func newRig(t *testing.T, args ...string) *rig {
	var options Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddTo(flags)
	assert.NoError(t, flags.Parse(args))
	r := &rig{t: t, client: fake.NewSimpleClientset(), events: record.NewFakeRecorder(10), tokenFile: filepath.Join(t.TempDir(), "token")}
	states := r.client.GpuV1alpha2().GpuAllocationStates("dra")
	for _, node := range []string{"n1", "n2"} {
		state := &v1alpha2.GpuAllocationState{ObjectMeta: metav1.ObjectMeta{Name: node, ResourceVersion: "7"}, Spec: newSpec()}
		if _, err := states.Create(t.Context(), state, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	r.setToken("secret\r\n")
	r.handler = newHandler(fileToken(r.tokenFile), options.filter, &store{client: states, events: r.events, clock: clocktesting.NewFakePassiveClock(minute(30))})
	return r
}

func (r *rig) setToken(token string) {
	assert.NoError(r.t, os.WriteFile(r.tokenFile, []byte(token), 0o600))
}

// post gives no length, as a chunked request does not.
func (r *rig) post(body string, edit func(*http.Request)) int {
	request := httptest.NewRequest(http.MethodPost, path, io.MultiReader(strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer secret")
	request.Header.Set("Content-Type", "application/json")
	if edit != nil {
		edit(request)
	}
	response := httptest.NewRecorder()
	r.handler.ServeHTTP(response, request)
	return response.Code
}

func (r *rig) patches() (patches []string) {
	for _, action := range r.client.Actions() {
		if patch, ok := action.(clienttesting.PatchAction); ok {
			patches = append(patches, string(patch.GetPatch()))
		}
	}
	return patches
}

func wire(status, name, node string) string {
	return fmt.Sprintf(`{"status":%q,"startsAt":"2026-01-01T01:01:00.123456789+01:00","endsAt":"0001-01-01T00:00:00Z",
		"labels":{"alertname":%q,"node":%q,"pci_bdf":"af:00.0","pci_dev":"0x56c0"}}`, status, name, node)
}

func message(alerts ...string) string {
	return `{"groupLabels":{"team":"gpu"},"alerts":[` + strings.Join(alerts, ",") + `]}`
}

func header(key, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(key, value) }
}

func TestReplies(t *testing.T) {
	one := wire("firing", "Hot", "n1")
	good := message(one)
	for name, test := range map[string]struct {
		args             []string
		body             string
		edit             func(*http.Request)
		want, wantWrites int
	}{
		"a notification":          {body: good, want: 200, wantWrites: 1},
		"a bare array":            {body: " [" + one + "]", want: 200, wantWrites: 1},
		"a charset":               {body: good, edit: header("Content-Type", "application/json; charset=utf-8"), want: 200, wantWrites: 1},
		"one write for each node": {body: message(one, wire("firing", "Slow", "n1"), wire("firing", "Hot", "n2")), want: 200, wantWrites: 2},
		"a bad alert among good":  {body: message("{}", one), want: 200, wantWrites: 1},
		"an unknown node":         {body: message(wire("firing", "Hot", "n3")), want: 200},
		"an accepted name":        {args: []string{"--alert-name=Hot", "--alert-name=Slow"}, body: good, want: 200, wantWrites: 1},
		"another name":            {args: []string{"--alert-name=Slow"}, body: good, want: 200},
		"an accepted group":       {args: []string{"--alert-group=team=gpu", "--alert-group=team=ml"}, body: good, want: 200, wantWrites: 1},
		"another group":           {args: []string{"--alert-group=team=ml"}, body: good, want: 400},
		"a missing group label":   {args: []string{"--alert-group=team=gpu", "--alert-group=site=a"}, body: good, want: 400},
		"exactly 1 MiB":           {body: good + strings.Repeat(" ", maxBody-len(good)), want: 200, wantWrites: 1},
		"a byte more":             {body: good + strings.Repeat(" ", maxBody-len(good)+1), want: 413},
		"bad JSON":                {body: good + "}", want: 400},
		"no alerts":               {body: message(), want: 400},
		"no token":                {body: good, edit: header("Authorization", ""), want: 401},
		"a wrong token":           {body: good, edit: header("Authorization", "Bearer secre"), want: 401},
		"another scheme":          {body: good, edit: header("Authorization", "Basic secret"), want: 401},
		"another path":            {body: good, edit: func(r *http.Request) { r.URL.Path = "/" }, want: 404},
		"another method":          {body: good, edit: func(r *http.Request) { r.Method = http.MethodPut }, want: 405},
		"another type":            {body: good, edit: header("Content-Type", "text/plain"), want: 415},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.args...)
			if got := r.post(test.body, test.edit); got != test.want || len(r.patches()) != test.wantWrites {
				t.Errorf("status %d and %d writes, want %d and %d", got, len(r.patches()), test.want, test.wantWrites)
			}
		})
	}
}

func TestTokenIsReadForEachRequest(t *testing.T) {
	r := newRig(t)
	for _, test := range []struct {
		file, header string
		want         int
	}{
		{"secret", "Bearer secret", 200},
		{"rotated\n", "Bearer secret", 401},
		{"rotated\n", "bearer rotated", 200},
		{"\n", "Bearer ", 401},
	} {
		r.setToken(test.file)
		if got := r.post(message("{}"), header("Authorization", test.header)); got != test.want {
			t.Errorf("file %q, header %q: status %d, want %d", test.file, test.header, got, test.want)
		}
	}
}

func TestRepeatsWriteAndSayNothing(t *testing.T) {
	r := newRig(t)
	for _, status := range []string{"firing", "firing", "resolved", "resolved", "firing"} {
		r.post(message(wire(status, "Hot %s", "n1")), nil)
	}
	close(r.events.Events)
	var got []string
	for event := range r.events.Events {
		got = append(got, event)
	}
	want := []string{`Warning AlertFiring Alert "Hot %s" has tainted GPU ` + gpu, `Normal AlertResolved Alert "Hot %s" no longer taints GPU ` + gpu}
	if diff := cmp.Diff(want, got); diff != "" || len(r.patches()) != 2 {
		t.Errorf("%d writes, want 2; Events (-want +got):\n%s", len(r.patches()), diff)
	}
}

func TestFailedWrites(t *testing.T) {
	for name, test := range map[string]struct {
		err                          error
		want, wantWrites, wantEvents int
	}{
		"a conflict is retried":           {apierrors.NewConflict(v1alpha2.Resource("gpuallocationstates"), "n1", errors.New("changed")), 200, 3, 2},
		"another error spares the others": {errors.New("unavailable"), 503, 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.client.PrependReactor("patch", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
				err := test.err
				test.err = nil
				return err != nil, nil, err
			})
			got := r.post(message(wire("firing", "Hot", "n1"), wire("firing", "Hot", "n2")), nil)
			if got != test.want || len(r.patches()) != test.wantWrites || len(r.events.Events) != test.wantEvents {
				t.Errorf("status %d, %d writes, %d Events", got, len(r.patches()), len(r.events.Events))
			}
			for _, patch := range r.patches() {
				if !strings.Contains(patch, `"/metadata/resourceVersion","value":"7"`) {
					t.Errorf("no precondition in %s", patch)
				}
			}
		})
	}
}

func TestServeIsOffByDefaultAndNeedsAToken(t *testing.T) {
	assert.Equal(t, false, new(Options).Enabled())
	if err := (&Options{address: "127.0.0.1:0"}).Serve(t.Context(), kube.Clients{}, nil, "", nil, nil); err == nil {
		t.Error("it serves without a token")
	}
}
