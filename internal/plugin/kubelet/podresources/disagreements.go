package podresources

import (
	"time"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Disagreements tells those that last from the moments in which a pod starts or ends.
type Disagreements struct {
	// After is how long one must last.
	After time.Duration
	open  map[Device]disagreement
}

type disagreement struct {
	since   time.Time
	lasting bool
}

// Note takes the present uses. It returns the disagreements that have just come to last, and the
// number of all that do.
func (d *Disagreements) Note(uses []v1alpha2.DeviceUse, now time.Time) (news []v1alpha2.DeviceUse, lasting int) {
	open := map[Device]disagreement{}
	for _, use := range uses {
		if use.Cause != CauseNoPod && use.Cause != CauseNotPrepared {
			continue
		}
		device := Device{use.Claim, use.Offer, use.ShareID}
		entry, known := d.open[device]
		if !known {
			entry.since = now
		}
		if !entry.lasting && now.Sub(entry.since) >= d.After {
			entry.lasting, news = true, append(news, use)
		}
		open[device] = entry
		if entry.lasting {
			lasting++
		}
	}
	d.open = open
	return news, lasting
}
