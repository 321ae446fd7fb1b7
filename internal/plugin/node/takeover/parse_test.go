package takeover_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/takeover"
)

const (
	device      = `{"Requests":["gpu"],"DeviceName":"0000-4d-00-1-0xe211","CDIDeviceIDs":["intel.com/gpu=0000-4d-00-1-0xe211","other.com/gpu=a","intel.com/gpu=../a"]}`
	unversioned = `{"a":{"Err":null,"Devices":[` + device + `]}}`
)

func versioned(claims string) string {
	return `{"apiVersion":"checkpoint.gpu.intel.com/v1","PreparedClaims":{` + claims + `}}`
}

func claim(uid string, devices ...string) string {
	return `"` + uid + `":{"PreparedDevices":[{"KubeletpluginDevice":` + strings.Join(devices, `},{"KubeletpluginDevice":`) + `}]}`
}

func TestParse(t *testing.T) {
	good := claim("a", device)
	a := map[string][]takeover.Device{"a": {{
		Name: "0000-4d-00-1-0xe211", Request: "gpu", Address: "0000:4d:00.1", ID: 0xe211, CDIIDs: []string{"intel.com/gpu=0000-4d-00-1-0xe211"},
	}}}
	for name, test := range map[string]struct {
		file    string
		want    map[string][]takeover.Device
		problem string
	}{
		"today's format":     {versioned(good), a, ""},
		"the earlier format": {unversioned, a, ""},
		"no claims":          {versioned(""), map[string][]takeover.Device{}, ""},
		"a later format":     {strings.Replace(versioned(good), "/v1", "/v2", 1), nil, "has the format"},
		"a truncated file":   {versioned(good)[:80], nil, "unexpected end"},
		"a path as UID":      {versioned(good + "," + claim("../b", device)), a, `claim "../b": the UID`},
		"an unknown name":    {versioned(good + "," + claim("b", `{"Requests":["gpu"],"DeviceName":"card0"}`)), a, `"card0" is not a GPU`},
		"too many devices":   {versioned(good + "," + claim("b", strings.Fields(strings.Repeat(device+" ", 33))...)), a, "more than 32"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := takeover.Parse([]byte(test.file))
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
			if test.problem == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, test.problem)
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	fixture, err := os.ReadFile("testdata/preparedClaims.json")
	assert.NoError(f, err)
	for _, seed := range []string{string(fixture), versioned(claim("a", device)), unversioned, "null"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		claims, _ := takeover.Parse(data)
		state := checkpoint.State{}.Clone()
		for uid, devices := range claims {
			takeover.Adopt(&state, uid, devices, nil, "boot")
			adopted := state.Claims[uid]
			if cdi.CheckUID(uid) != nil || !takeover.Describes(devices, adopted) || len(adopted.InheritedIDs) != len(devices) {
				t.Errorf("%q with %+v became %+v", uid, devices, adopted)
			}
			for _, held := range adopted.Devices {
				if offers := state.Offers[held.UID].Offers; len(offers) != 1 || offers[0].Name != held.Offer {
					t.Errorf("%s is offered as %+v", held.Offer, offers)
				}
			}
		}
	})
}
