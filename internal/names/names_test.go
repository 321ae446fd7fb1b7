package names_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

func TestAUIDGivesTheAddressAndTheDeviceName(t *testing.T) {
	uid := names.UID("0000:03:00.1", discovery.DeviceID(0x0bd5))
	got, want := []string{uid, names.Address(uid), names.Device(uid)}, []string{"0000:03:00.1-0x0bd5", "0000:03:00.1", "0000-03-00-1-0x0bd5"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPlainReasonIsItsOwnTaintKey(t *testing.T) {
	if got, want := names.TaintKey("HighGpuTemperature"), "gpu.intel.com/HighGpuTemperature"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryReasonGetsAValidTaintKeyOfItsOwn(t *testing.T) {
	long, seen := strings.Repeat("x", 70), sets.New[string]()
	for _, reason := range []string{"", " ", "too hot", "too/hot", "too-hot", "-hot-", "过热", "过冷", long, long + "y", strings.Repeat("xy ", 30)} {
		key := names.TaintKey(reason)
		if problems := validation.IsQualifiedName(key); len(problems) > 0 || seen.Has(key) {
			t.Errorf("reason %q gives %q, which is taken or invalid: %v", reason, key, problems)
		}
		seen.Insert(key)
	}
}

func TestQuantitiesReadAsUsersWriteThem(t *testing.T) {
	for want, got := range map[string]resource.Quantity{"24480Mi": names.MiB(24480), "1Ti": names.MiB(1 << 20), "1k": names.Count(1000)} {
		if got.String() != want {
			t.Errorf("got %s, want %s", &got, want)
		}
	}
}

func FuzzTaintKey(f *testing.F) {
	f.Add("HardwareWedged")
	f.Add("../fan \"2\" läuft nicht")
	f.Fuzz(func(t *testing.T, reason string) {
		if problems := validation.IsQualifiedName(names.TaintKey(reason)); len(problems) > 0 {
			t.Errorf("%q gives %q: %v", reason, names.TaintKey(reason), problems)
		}
	})
}
