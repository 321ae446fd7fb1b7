package migrate

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	jsonyaml "sigs.k8s.io/yaml"
)

// The bounds are those of the chart's schema.
const (
	maxSharedDevNum = 1000
	maxLogLevel     = 10
)

var (
	pciID = regexp.MustCompile(`^0x[0-9a-f]{4}$`)
	// byPathModes has the chart's word for each of the operator's.
	byPathModes = map[string]string{"single": "links", "all": "all", "none": "none"}
)

// devicePluginSpec is that of a GpuDevicePlugin, with the fields of all releases of Intel's operator up to 0.36.
type devicePluginSpec struct {
	NodeSelector              map[string]string   `json:"nodeSelector"`
	Tolerations               []corev1.Toleration `json:"tolerations"`
	Image                     string              `json:"image"`
	InitImage                 string              `json:"initImage"`
	AllowIDs                  string              `json:"allowIDs"`
	DenyIDs                   string              `json:"denyIDs"`
	PreferredAllocationPolicy string              `json:"preferredAllocationPolicy"`
	ByPathMode                string              `json:"bypathMode"`
	MonitoringMode            string              `json:"monitoringMode"`
	SharedDevNum              int                 `json:"sharedDevNum"`
	LogLevel                  int                 `json:"logLevel"`
	EnableMonitoring          bool                `json:"enableMonitoring"`
	ResourceManager           bool                `json:"resourceManager"`
}

// devicePlugin is a GpuDevicePlugin, with its spec in the chart's words and bounds.
type devicePlugin struct {
	identity
	place place
	devicePluginSpec
	allowed, denied []string
}

// devicePlugins has all of the input, which share one set of values.
type devicePlugins struct {
	all   []devicePlugin
	bytes int
}

// convertDevicePlugin takes it out of the manifests, and keeps what it says for helmValues.
func (m *migration) convertDevicePlugin(o *object) error {
	spec := cmp.Or(get(o.node, "spec"), mapping())
	if err := m.plugins.count(o, spec); err != nil {
		return err
	}
	if err := m.dropUnknownFields(o, spec); err != nil {
		return err
	}
	if err := m.shapes.check(o, o.node, "", reflect.TypeFor[withSpec[devicePluginSpec]]()); err != nil {
		return err
	}
	p := devicePlugin{identity: o.identity, place: o.at(o.node)}
	data := clone(spec)
	walk(data, uncomment)
	walk(data, restyle)
	text, err := yaml.Marshal(data)
	if err != nil || jsonyaml.Unmarshal(text, &p.devicePluginSpec) != nil {
		return o.errorf(spec, "the spec of %s has a value that kubectl cannot read", o)
	}
	if err := p.normalize(o, spec); err != nil {
		return err
	}
	m.warn(o, nil, "replaced by Helm values, which --values prints as a file; take each node from the device plugin before this driver runs there")
	m.warnOfUnmatched(o, spec, &p)
	m.plugins.all = append(m.plugins.all, p)
	o.drop()
	return nil
}

// dropUnknownFields allows for a newer operator.
func (m *migration) dropUnknownFields(o *object, spec *yaml.Node) error {
	fields := slices.Collect(maps.Keys(m.shapes.fields(reflect.TypeFor[devicePluginSpec]())))
	var known []*yaml.Node
	for key, field := range pairs(spec) {
		switch {
		case slices.Contains(fields, key.Value):
			known = append(known, key, field)
		case meant(key.Value, fields...) != "" || hint(key) != "":
			return unknownField(o, key, "spec", fields)
		default:
			m.warn(o, key, "spec.%s has no match, and is no field of the operator up to its release 0.36", key.Value)
		}
	}
	if spec.Kind == yaml.MappingNode {
		spec.Content = known
	}
	return nil
}

// normalize refuses what the operator refuses, except for letter case and spaces.
func (p *devicePlugin) normalize(o *object, spec *yaml.Node) error {
	for _, choice := range []struct {
		field string
		is    *string
		words []string
	}{
		{"preferredAllocationPolicy", &p.PreferredAllocationPolicy, []string{"balanced", "packed", "none"}},
		{"bypathMode", &p.ByPathMode, []string{"single", "all", "none"}},
		{"monitoringMode", &p.MonitoringMode, []string{"single", "split"}},
	} {
		*choice.is = strings.ToLower(*choice.is)
		if *choice.is != "" && !slices.Contains(choice.words, *choice.is) {
			return o.errorf(get(spec, choice.field), "%s is %q; it must be one of %s", choice.field, value(spec, choice.field), strings.Join(choice.words, ", "))
		}
	}
	switch {
	case p.SharedDevNum < 0:
		return o.errorf(get(spec, "sharedDevNum"), "sharedDevNum is %d; it must be at least 1", p.SharedDevNum)
	case p.LogLevel < 0:
		return o.errorf(get(spec, "logLevel"), "logLevel is %d; it must be at least 0", p.LogLevel)
	case p.AllowIDs != "" && p.DenyIDs != "":
		return o.errorf(get(spec, "denyIDs"), "%s has both allowIDs and denyIDs, which the operator refuses too; keep one", o)
	}
	p.SharedDevNum, p.ByPathMode = max(1, p.SharedDevNum), byPathModes[p.ByPathMode]
	var err error
	p.allowed, err = readIDs(o, spec, "allowIDs")
	if err == nil {
		p.denied, err = readIDs(o, spec, "denyIDs")
	}
	return err
}

func readIDs(o *object, spec *yaml.Node, field string) (ids []string, err error) {
	for id := range strings.FieldsFuncSeq(strings.ToLower(value(spec, field)), func(r rune) bool { return r == ',' || r == ' ' }) {
		if !pciID.MatchString(id) {
			return nil, o.errorf(get(spec, field), "%s has %q; it takes PCI device IDs such as 0x56c0, with commas between them", field, id)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// warnOfUnmatched also leaves p with the nearest that the chart has.
func (m *migration) warnOfUnmatched(o *object, spec *yaml.Node, p *devicePlugin) {
	if p.Image != "" {
		m.warn(o, get(spec, "image"), "spec.image has no match; the chart's image.repository must name this driver's own image")
	}
	if p.InitImage != "" {
		m.warn(o, get(spec, "initImage"), "spec.initImage has no match; for Intel's node labels, set nodeFeatureRules.enabled")
	}
	if p.ResourceManager {
		m.warn(o, get(spec, "resourceManager"), "spec.resourceManager has no match; in place of GPU Aware Scheduling, ask for memory and millicores with a GpuClaimParameters")
	}
	if p.PreferredAllocationPolicy == "none" {
		m.warn(o, get(spec, "preferredAllocationPolicy"), "spec.preferredAllocationPolicy none has no match; the chart's default, packed, applies")
		p.PreferredAllocationPolicy = ""
	}
	if p.SharedDevNum > maxSharedDevNum {
		m.warn(o, get(spec, "sharedDevNum"), "spec.sharedDevNum is %d, and the values have the most that the chart takes, %d", p.SharedDevNum, maxSharedDevNum)
		p.SharedDevNum = maxSharedDevNum
	}
	if p.LogLevel > maxLogLevel {
		m.warn(o, get(spec, "logLevel"), "spec.logLevel is %d, and the values have the most that the chart takes, %d", p.LogLevel, maxLogLevel)
		p.LogLevel = maxLogLevel
	}
}
