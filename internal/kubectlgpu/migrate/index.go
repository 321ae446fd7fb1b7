package migrate

import (
	"cmp"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// objectKey finds an object again when its piece is parsed anew.
type objectKey struct {
	piece    *piece
	position int
}

func (o *object) key() objectKey { return objectKey{o.piece, o.position} }

// scope is where parameters of a kind and a name are looked for.
type scope struct {
	kind, name, namespace string
	// file is nil for any file.
	file         *source
	anyNamespace bool
}

// group stands for all parameters in a scope, so that a search takes no longer when they are many.
type group struct {
	// different is the first whose spec is not that of first.
	first, different *parameters
	named            bool
}

// taken is the object that first had a name among the resulting parameters.
type taken struct {
	place  place
	kind   string
	digest digest
}

// index is what is kept of the classic objects between the passes.
type index struct {
	parameters map[objectKey]*parameters
	users      map[objectKey]*user
	// allParameters and allUsers are in the order of the input.
	allParameters []*parameters
	allUsers      []*user
	groups        map[scope]*group
	classes       map[string]*user
	names         map[[3]string]taken
}

func newIndex() *index {
	return &index{
		parameters: map[objectKey]*parameters{}, users: map[objectKey]*user{},
		groups: map[scope]*group{}, classes: map[string]*user{}, names: map[[3]string]taken{},
	}
}

func (x *index) addParameters(o *object, p *parameters) {
	x.parameters[o.key()], x.allParameters = p, append(x.allParameters, p)
}

// groupNamed spends memory only on parameters of a name that something refers to.
func (x *index) groupNamed() {
	named := map[string]bool{}
	for _, u := range x.allUsers {
		if u.ref != nil {
			named[u.ref.name] = true
		}
	}
	for _, p := range x.allParameters {
		if named[p.name] {
			x.group(p)
		}
	}
}

func (x *index) group(p *parameters) {
	for i, within := range []scope{{p.kind, p.name, p.namespace, p.place.file, false}, {p.kind, p.name, p.namespace, nil, false}, {p.kind, p.name, "", nil, true}} {
		g := x.groups[within]
		if g == nil {
			g = &group{first: p}
			x.groups[within] = g
		} else if g.different == nil && g.first.digest != p.digest {
			g.different = p
		}
		p.groups[i] = g
	}
}

func (x *index) addUser(o *object, u *user) {
	x.users[o.key()], x.allUsers = u, append(x.allUsers, u)
	if u.kind == classKind && x.classes[u.name] == nil {
		x.classes[u.name] = u
	}
}

// find returns the closest parameters that a claim or a class refers to, or nil if they are not in the input.
func (x *index) find(u *user, kind string) (*parameters, error) {
	ref := u.ref
	if !ref.isOurs() || ref.kind != kind || ref.name == "" {
		return nil, ref.place.errorf("the parametersRef of %s must have apiGroup %s, kind %s and a name", u.identity, parametersVersion, kind)
	}
	// Manifests often leave the namespace to kubectl in one object and not in the next.
	g := cmp.Or(x.groups[scope{kind, ref.name, u.namespace, u.place.file, false}], x.groups[scope{kind, ref.name, u.namespace, nil, false}],
		x.groups[scope{kind, ref.name, "", nil, u.namespace == ""}])
	switch {
	case g == nil:
		return nil, nil
	case g.different != nil:
		return nil, ref.place.errorf("%s could mean %s at %s or at %s, which differ; migrate those files one at a time", u.identity, g.first.identity, g.first.place, g.different.place)
	}
	g.named, g.first.copied = true, true
	return g.first, g.first.fault
}

func (x *index) missing(u *user) error {
	where := func(namespace string) string {
		if namespace == "" {
			return ""
		}
		return " in namespace " + namespace
	}
	advice, name := "add its file with another -f", clip(u.ref.name)
	for _, p := range x.allParameters {
		if p.kind == u.ref.kind && (p.name == u.ref.name || meant(p.name, name) != "") {
			advice = sprintf("%s has %s%s", p.place, p.name, where(p.namespace))
			break
		}
	}
	return u.ref.place.errorf("%s needs %s %s%s, which is not in the input; %s", u.identity, u.ref.kind, u.ref.name, where(u.namespace), advice)
}

// claimName refuses two different parameters of one name in the result.
func (x *index) claimName(o *object, kind string) error {
	key, own := [3]string{kind, o.namespace, o.name}, taken{o.at(o.node), o.kind, digestOf(cmp.Or(get(o.node, "spec"), mapping()))}
	switch earlier, found := x.names[key]; {
	case !found:
		x.names[key] = own
	// Those that were alike in kind have always replaced each other.
	case earlier.kind != own.kind && earlier.digest != own.digest:
		return own.place.errorf("%s and %s %s at %s would both be %s %s, with different specs; rename one", o, earlier.kind, o.name, earlier.place, kind, o.name)
	}
	return nil
}

// reference is a parametersRef.
type reference struct {
	place             place
	group, kind, name string
}

func (r *reference) isOurs() bool {
	if r == nil {
		return false
	}
	group, _, _ := strings.Cut(r.group, "/")
	return strings.EqualFold(group, v1alpha2.GroupName)
}
