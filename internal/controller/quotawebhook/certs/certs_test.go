package certs_test

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/quotawebhook/certs"
)

const (
	host = "quota.example.svc"
	day  = 24 * time.Hour
)

func start() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

func verify(stored certs.Stored, bundle []byte, host string, now time.Time) error {
	served, err := stored.Serving(host, now)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err = served.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: now})
	return err
}

func TestTrustHasNoGapForYearsThoughEitherSideLagsByDays(t *testing.T) {
	const lag = 5
	var sets []certs.Stored
	var bundles [][]byte
	stored, issued := certs.Stored{}, map[string]bool{}
	for today := range 3 * 360 {
		now := start().Add(time.Duration(today) * day)
		next, bundle, err := stored.Renew(host, now)
		assert.NoError(t, err)
		stored, sets, bundles = next, append(sets, next), append(bundles, bundle)
		earlier := max(0, today-lag)
		assert.NoError(t, verify(stored, bundles[earlier], host, now))
		assert.NoError(t, verify(sets[earlier], bundle, host, now))
		for name := range stored {
			issued[name] = true
		}
	}
	if len(issued) != 6 || len(stored) > 2 {
		t.Errorf("issued %d certificates and kept %d, want 6 and at most 2", len(issued), len(stored))
	}
}

func TestAUselessCertificateIsReplaced(t *testing.T) {
	good, _, err := certs.Stored{}.Renew(host, start())
	assert.NoError(t, err)
	for name, c := range map[string]struct {
		stored certs.Stored
		host   string
		now    time.Time
	}{
		"damaged":         {certs.Stored{"a.pem": []byte("-----BEGIN")}, host, start()},
		"expired":         {good, host, start().Add(400 * day)},
		"from the future": {good, host, start().Add(-30 * day)},
		"another host's":  {good, "127.0.0.1", start().Add(day)},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := c.stored.Serving(c.host, c.now); err == nil {
				t.Error("it is served")
			}
			next, bundle, err := c.stored.Renew(c.host, c.now)
			assert.NoError(t, err)
			assert.NoError(t, verify(next, bundle, c.host, c.now))
			if len(next) != 1 {
				t.Errorf("kept %d certificates, want 1", len(next))
			}
		})
	}
}
