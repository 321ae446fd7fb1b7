package migrate

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

const (
	classicVersion    = "resource.k8s.io/v1alpha2"
	currentVersion    = "resource.k8s.io/v1"
	parametersVersion = v1alpha2.GroupName + "/v1alpha2"
	operatorVersion   = "deviceplugin.intel.com/v1"

	claimKind        = "ResourceClaim"
	templateKind     = "ResourceClaimTemplate"
	classKind        = "ResourceClass"
	deviceClassKind  = "DeviceClass"
	devicePluginKind = "GpuDevicePlugin"
)

var (
	// structuredVersions have requests for devices, as v1 does.
	structuredVersions = []string{"resource.k8s.io/v1alpha3", "resource.k8s.io/v1beta1", "resource.k8s.io/v1beta2"}
	oldVersions        = append([]string{classicVersion, parametersVersion, operatorVersion}, structuredVersions...)
	knownVersions      = append([]string{currentVersion}, oldVersions...)
	knownKinds         = []string{claimKind, templateKind, classKind, deviceClassKind, devicePluginKind, api.GpuClaimParametersKind, api.GpuClassParametersKind}
)

type identity struct{ version, kind, namespace, name string }

func identityOf(node *yaml.Node) identity {
	metadata := get(node, "metadata")
	return identity{value(node, "apiVersion"), value(node, "kind"), value(metadata, "namespace"), value(metadata, "name")}
}

func (id identity) String() string {
	return strings.TrimSpace(clip(cmp.Or(id.kind, "the object")) + " " + clip(id.name))
}

// isList goes by the name as well, which no List has.
func (id identity) isList() bool {
	return strings.HasSuffix(id.kind, "List") && (id.name == "" || id.kind == "List")
}

// isTyped is for a List of one kind, such as ResourceClaimList, whose items may become another.
func (id identity) isTyped() bool {
	return id.isList() && slices.Contains(oldVersions, id.version) && slices.Contains(knownKinds, strings.TrimSuffix(id.kind, "List"))
}

func (id identity) isClaim() bool { return id.kind == claimKind || id.kind == templateKind }

func (id identity) isParameters() bool {
	return id.version == parametersVersion && (id.kind == api.GpuClaimParametersKind || id.kind == api.GpuClassParametersKind)
}

func (id identity) isClassic() bool {
	return id.isParameters() || id.version == classicVersion && (id.isClaim() || id.kind == classKind)
}

func (id identity) isDevicePlugin() bool {
	return id.version == operatorVersion && id.kind == devicePluginKind
}

// checkHeader refuses an object that is meant to be converted, and would be passed over for a slip.
func checkHeader(t *tree, node *yaml.Node, id identity) error {
	refuse := func(field, format string, args ...any) error {
		return t.at(cmp.Or(get(node, field), node)).errorf(format, args...)
	}
	if err := checkSpelling(t, node, "apiVersion", "kind", "metadata", "items"); err != nil {
		return err
	}
	for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		if field := get(node, path...); field != nil && yamldoc.Lookalike(field.Value) != "" {
			return t.at(field).errorf("%s", yamldoc.Lookalike(field.Value))
		}
	}
	isKnown := slices.Contains(knownVersions, id.version)
	if version := meant(id.version, knownVersions...); version != "" {
		return refuse("apiVersion", "apiVersion is %q; write %s", id.version, version)
	}
	if kind := meant(id.kind, knownKinds...); kind != "" && (isKnown || id.version == "") {
		return refuse("kind", "kind is %q; write %s", id.kind, kind)
	}
	switch items := get(node, "items"); {
	case id.kind == "" && (isKnown || id.version != "" && items != nil):
		return refuse("apiVersion", "this object of %s has no kind", id.version)
	case id.version == "" && slices.Contains(knownKinds, id.kind):
		return refuse("kind", "%s has no apiVersion", id)
	case items != nil && meant(id.kind, "List") != "":
		return refuse("kind", "kind is %q; write List", id.kind)
	case items != nil && id.isList() && items.Kind != yaml.SequenceNode && items.Value != placeholder:
		return refuse("items", "the items of %s must be a list, with a dash before each%s", id, hint(items))
	}
	return nil
}
