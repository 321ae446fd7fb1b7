package migrate

import (
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// user is what is kept of a classic claim, template or class, all of which can name parameters.
type user struct {
	identity
	place     place
	className string
	// ref is nil if it names none.
	ref                 *reference
	isOurs, isGenerated bool
	// from is nil if it has the defaults, or those of a shipped class.
	from *parameters
	settings
}

func (m *migration) noteUser(o *object) error {
	if err := m.shapes.check(o, o.node, "", classicShapes[o.kind]); err != nil {
		return err
	}
	u := &user{identity: o.identity, place: o.at(o.node), isGenerated: o.isGenerated()}
	holder := o.node
	if o.kind == classKind {
		driver := get(o.node, "driverName")
		if driver == nil {
			return o.errorf(nil, "%s has no driverName", o)
		}
		if meant(driver.Value, v1alpha2.GroupName) != "" {
			return o.errorf(driver, "driverName is %q; write %s", driver.Value, v1alpha2.GroupName)
		}
		u.isOurs = driver.Value == v1alpha2.GroupName
	} else {
		holder = o.claimSpec()
		u.className = value(holder, "resourceClassName")
		if u.className == "" {
			return o.errorf(nil, "%s has no resourceClassName", o)
		}
		if mode := value(holder, "allocationMode"); mode != "" && !strings.EqualFold(mode, "Immediate") && !strings.EqualFold(mode, "WaitForFirstConsumer") {
			return o.errorf(get(holder, "allocationMode"), "allocationMode is %q; it must be WaitForFirstConsumer or Immediate", mode)
		}
	}
	if ref := get(holder, "parametersRef"); ref != nil {
		u.ref = &reference{o.at(ref), value(ref, "apiGroup"), value(ref, "kind"), value(ref, "name")}
	}
	m.classic.addUser(o, u)
	return nil
}

// link finds the parameters of each class and claim, and so tells which of those go.
func (m *migration) link() error {
	m.classic.groupNamed()
	for _, u := range m.classic.allUsers {
		kind := api.GpuClassParametersKind
		if u.kind != classKind {
			kind, u.isOurs = api.GpuClaimParametersKind, m.classic.isOurClaim(u)
		}
		if u.isOurs && !u.isGenerated {
			if err := m.linkUser(u, kind); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *index) isOurClaim(u *user) bool {
	if class := x.classes[u.className]; class != nil {
		return class.isOurs
	}
	_, isShipped := shipped(u.className)
	return isShipped || u.ref.isOurs()
}

func (m *migration) linkUser(u *user, kind string) (err error) {
	if u.name == "" {
		return u.place.errorf("%s has no metadata.name", u.kind)
	}
	if u.ref == nil {
		return nil
	}
	if u.from, err = m.classic.find(u, kind); err != nil {
		return err
	}
	if u.from != nil {
		u.settings = u.from.settings
		return m.countCopy(u.ref.place, u.from.size)
	}
	var isShipped bool
	u.settings, isShipped = shipped(u.ref.name)
	if !isShipped || u.kind != classKind {
		return m.classic.missing(u)
	}
	return nil
}
