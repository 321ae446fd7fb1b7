package alerts

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

const (
	// maxName is the limit of GpuAlert.Name.
	maxName = 128
	// maxSkew is how far Prometheus' clock may be ahead of ours.
	maxSkew = time.Minute
)

// notification is what we read of Alertmanager's webhook message.
type notification struct {
	GroupLabels map[string]string `json:"groupLabels"`
	Alerts      []wireAlert       `json:"alerts"`
}

type wireAlert struct {
	Status   string            `json:"status"`
	Labels   map[string]string `json:"labels"`
	StartsAt time.Time         `json:"startsAt"`
	EndsAt   time.Time         `json:"endsAt"`
}

// alert is a wireAlert that has passed the checks.
type alert struct {
	node, uid, name, fingerprint string
	// end is zero while the alert fires.
	start, end time.Time
}

func (a alert) firing() bool { return a.end.IsZero() }

// parse reads a notification or a bare array of alerts.
func parse(body []byte) (n notification, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		err = json.Unmarshal(body, &n.Alerts)
	} else {
		err = json.Unmarshal(body, &n)
	}
	if err == nil && len(n.Alerts) == 0 {
		err = errors.New("there are no alerts")
	}
	return n, err
}

// byNode returns the usable alerts, and why each of the others is dropped.
func (n notification) byNode(f filter, now time.Time) (alerts map[string][]alert, dropped []error) {
	alerts = map[string][]alert{}
	for _, wire := range n.Alerts {
		a, err := wire.check(f, now)
		if err != nil {
			dropped = append(dropped, fmt.Errorf("alert %.128q: %w", wire.Labels["alertname"], err))
			continue
		}
		alerts[a.node] = append(alerts[a.node], a)
	}
	return alerts, dropped
}

func (w wireAlert) check(f filter, now time.Time) (alert, error) {
	for _, label := range []string{"alertname", "node", "pci_bdf", "pci_dev"} {
		if w.Labels[label] == "" {
			return alert{}, fmt.Errorf("the label %s is missing", label)
		}
	}
	uid := names.FullAddress(w.Labels["pci_bdf"]) + "-" + strings.ToLower(w.Labels["pci_dev"])
	a := alert{node: w.Labels["node"], uid: uid, name: w.Labels["alertname"], fingerprint: w.fingerprint()}
	switch {
	case !f.accepts(a.name):
		return alert{}, errors.New("the name is not among those accepted")
	case len(a.name) > maxName || strings.ContainsFunc(a.name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return alert{}, fmt.Errorf("the name must be printable and at most %d bytes long", maxName)
	case names.IsDrivers(a.name) || a.name == names.ReasonUnspecified:
		return alert{}, errors.New("the name is that of one of the driver's own reasons")
	case len(validation.IsDNS1123Subdomain(a.node)) > 0:
		return alert{}, fmt.Errorf("%.128q is not the name of a node", a.node)
	}
	var err error
	a.start, a.end, err = w.period(now)
	return a, err
}

// fingerprint is our own, because only Alertmanager sends one. JSON sorts the labels.
func (w wireAlert) fingerprint() string {
	labels, _ := json.Marshal(w.Labels)
	return fmt.Sprintf("%.8x", sha256.Sum256(labels))
}

// period returns times as precise as the API stores them, so that a repeat compares as equal.
func (w wireAlert) period(now time.Time) (start, end time.Time, err error) {
	start, end = w.StartsAt.UTC(), w.EndsAt.UTC()
	switch w.Status {
	case "firing":
		start, end = cmp.Or(start, now), time.Time{}
	case "resolved":
		end = cmp.Or(end, now)
		if end.After(now.Add(maxSkew)) {
			end = now
		}
		start = cmp.Or(start, end)
	default:
		return start, end, fmt.Errorf("the status %.32q is neither firing nor resolved", w.Status)
	}
	switch {
	case start.After(now.Add(maxSkew)):
		err = errors.New("it starts in the future")
	case start.Unix() < 0 || !end.IsZero() && end.Unix() < 0:
		err = errors.New("it dates from before 1970")
	}
	return start.Truncate(time.Microsecond), end.Truncate(time.Microsecond), err
}

// filter is the admin's choice of alerts. The zero value accepts all.
type filter struct {
	names []string
	// groups has the accepted values of each group label that is required.
	groups map[string][]string
}

func (f *filter) addGroup(text string) error {
	label, value, _ := strings.Cut(text, "=")
	if label == "" || value == "" {
		return errors.New("it must be label=value")
	}
	f.groups[label] = append(f.groups[label], value)
	return nil
}

func (f *filter) checkGroup(labels map[string]string) error {
	for _, label := range slices.Sorted(maps.Keys(f.groups)) {
		if !slices.Contains(f.groups[label], labels[label]) {
			return fmt.Errorf("the group label %q must be one of %q", label, f.groups[label])
		}
	}
	return nil
}

func (f *filter) accepts(name string) bool {
	return len(f.names) == 0 || slices.Contains(f.names, name)
}
