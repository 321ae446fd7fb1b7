package alerts

import (
	"strings"
	"testing"
	"time"
)

func TestCheck(t *testing.T) {
	now := minute(30)
	label := func(key, value string) func(*wireAlert) { return func(w *wireAlert) { w.Labels[key] = value } }
	period := func(status string, start, end time.Time) func(*wireAlert) {
		return func(w *wireAlert) { w.Status, w.StartsAt, w.EndsAt = status, start, end }
	}
	var absent time.Time
	for name, test := range map[string]struct {
		edit               func(*wireAlert)
		wantStart, wantEnd time.Time
		wantErr            string
	}{
		"an address may have its domain": {edit: label("pci_bdf", "0000:af:00.0"), wantStart: now},
		"a firing alert has no end":      {edit: period("firing", minute(1), minute(40)), wantStart: minute(1)},
		"nanoseconds are cut":            {edit: period("firing", minute(1).Add(999), absent), wantStart: minute(1)},
		"a clock may be a little ahead":  {edit: period("firing", minute(31), absent), wantStart: minute(31)},
		"an absent end is now":           {edit: period("resolved", minute(1), absent), wantStart: minute(1), wantEnd: now},
		"so is one in the future":        {edit: period("resolved", minute(1), minute(99)), wantStart: minute(1), wantEnd: now},
		"a resolve needs no start":       {edit: period("resolved", absent, minute(2)), wantStart: minute(2), wantEnd: minute(2)},
		"a start in the future":          {edit: period("firing", minute(32), absent), wantErr: "future"},
		"a time the API cannot store":    {edit: period("resolved", minute(1), absent.AddDate(-2, 0, 0)), wantErr: "1970"},
		"an unknown status":              {edit: period("pending", absent, absent), wantErr: "status"},
		"a missing label":                {edit: label("pci_dev", ""), wantErr: "pci_dev"},
		"a path for a node":              {edit: label("node", "../x"), wantErr: "node"},
		"a name with a line break":       {edit: label("alertname", "a\nb"), wantErr: "printable"},
		"a long name":                    {edit: label("alertname", strings.Repeat("a", maxName+1)), wantErr: "bytes"},
		"the plugin's reason":            {edit: label("alertname", "HardwareWedged"), wantErr: "driver's own"},
		"the controller's reason":        {edit: label("alertname", "HeldWithoutAllocation"), wantErr: "driver's own"},
		"the reason of old offers":       {edit: label("alertname", "Retired"), wantErr: "driver's own"},
		"the reason of bare entries":     {edit: label("alertname", "Tainted"), wantErr: "driver's own"},
	} {
		t.Run(name, func(t *testing.T) {
			wire := wireAlert{Status: "firing", Labels: map[string]string{"alertname": "Hot", "node": "n1", "pci_bdf": "AF:00.0", "pci_dev": "0x56C0"}}
			test.edit(&wire)
			got, err := wire.check(filter{}, now)
			if test.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), test.wantErr) {
					t.Errorf("error %v, want %q", err, test.wantErr)
				}
			} else if err != nil || got.uid != gpu || !got.start.Equal(test.wantStart) || !got.end.Equal(test.wantEnd) {
				t.Errorf("got %s from %s to %s, error %v", got.uid, got.start, got.end, err)
			}
		})
	}
}
