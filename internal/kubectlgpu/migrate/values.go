package migrate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// The bounds are those of the chart's schema.
const (
	maxRules    = 256
	maxRuleGPUs = 64
)

// chartValues is the part of the chart's values that a GpuDevicePlugin has a say in.
type chartValues struct {
	DevicePlugin struct {
		Enabled      bool `json:"enabled"`
		SharedDevNum int  `json:"sharedDevNum,omitempty"`
		Monitoring   struct {
			Enabled bool `json:"enabled"`
		} `json:"monitoring,omitzero"`
	} `json:"devicePlugin"`
	Plugin pluginValues `json:"plugin,omitzero"`
}

type pluginValues struct {
	policyValues
	ByPath       string              `json:"byPath,omitempty"`
	LogLevel     int                 `json:"logLevel,omitempty"`
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Affinity     *corev1.Affinity    `json:"affinity,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
	Rules        []rule              `json:"rules,omitempty"`
}

type policyValues struct {
	Policy         string `json:"policy,omitempty"`
	PolicyResource string `json:"policyResource,omitempty"`
}

type rule struct {
	policyValues
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	GPUs         []string          `json:"gpus,omitempty"`
	Exclude      *bool             `json:"exclude,omitempty"`
	SharedDevNum int               `json:"sharedDevNum,omitempty"`
}

// policy measures millicores, since the device plugin's units book no memory.
func (p devicePlugin) policy() policyValues {
	if p.PreferredAllocationPolicy == "" {
		return policyValues{}
	}
	return policyValues{p.PreferredAllocationPolicy, "millicores"}
}

// helmValues gives one values file for all GpuDevicePlugins, since a cluster has this chart once.
func (m *migration) helmValues() (string, error) {
	plugins := m.plugins.all
	if len(plugins) == 0 {
		return "", nil
	}
	var v chartValues
	v.DevicePlugin.Enabled = true
	if agree(plugins, func(p devicePlugin) int { return p.SharedDevNum }) {
		v.DevicePlugin.SharedDevNum = plugins[0].SharedDevNum
	}
	if agree(plugins, devicePlugin.policy) {
		v.Plugin.policyValues = plugins[0].policy()
	}
	m.setForAllNodes(&v)
	v.Plugin.NodeSelector, v.Plugin.Affinity = placement(plugins)
	v.Plugin.Tolerations = tolerations(plugins)
	// A later rule wins, so the one for the fewest nodes comes last.
	for _, p := range slices.SortedStableFunc(slices.Values(plugins), func(a, b devicePlugin) int { return len(a.NodeSelector) - len(b.NodeSelector) }) {
		v.Plugin.Rules = append(v.Plugin.Rules, p.rules(&v)...)
		if len(v.Plugin.Rules) > maxRules {
			return "", p.place.errorf("with %s, the Helm values need more than %d rules, which is the chart's limit", p.identity, maxRules)
		}
	}
	text, err := yaml.Marshal(v)
	return string(text), err
}

func agree[T comparable](plugins []devicePlugin, on func(devicePlugin) T) bool {
	return !slices.ContainsFunc(plugins, func(p devicePlugin) bool { return on(p) != on(plugins[0]) })
}

// setForAllNodes sets what no rule can set for some.
func (m *migration) setForAllNodes(v *chartValues) {
	for _, p := range m.plugins.all {
		v.Plugin.ByPath, v.Plugin.LogLevel = cmp.Or(v.Plugin.ByPath, p.ByPathMode), max(v.Plugin.LogLevel, p.LogLevel)
		v.DevicePlugin.Monitoring.Enabled = v.DevicePlugin.Monitoring.Enabled || p.EnableMonitoring
	}
	const differs = "its %s differs from another GpuDevicePlugin's; the chart has one setting for all nodes, and the values have the other's"
	for _, p := range m.plugins.all {
		if cmp.Or(p.ByPathMode, "links") != cmp.Or(v.Plugin.ByPath, "links") {
			m.warnings.add(p.place, p.identity, differs, "bypathMode")
		}
		if p.LogLevel != v.Plugin.LogLevel {
			m.warnings.add(p.place, p.identity, differs, "logLevel")
		}
		if p.EnableMonitoring != v.DevicePlugin.Monitoring.Enabled {
			m.warnings.add(p.place, p.identity, differs, "enableMonitoring")
		}
	}
}

// placement runs the chart's plugin wherever one of the device plugins ran.
func placement(plugins []devicePlugin) (map[string]string, *corev1.Affinity) {
	if !slices.ContainsFunc(plugins, func(p devicePlugin) bool { return !maps.Equal(p.NodeSelector, plugins[0].NodeSelector) }) {
		return plugins[0].NodeSelector, nil
	}
	var nodes corev1.NodeSelector
	for _, p := range plugins {
		if len(p.NodeSelector) == 0 {
			return nil, nil
		}
		var term corev1.NodeSelectorTerm
		for _, key := range slices.Sorted(maps.Keys(p.NodeSelector)) {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{p.NodeSelector[key]}})
		}
		nodes.NodeSelectorTerms = append(nodes.NodeSelectorTerms, term)
	}
	return nil, &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &nodes}}
}

func tolerations(plugins []devicePlugin) (all []corev1.Toleration) {
	seen := map[string]bool{}
	for _, p := range plugins {
		for _, toleration := range p.Tolerations {
			if key := toleration.String(); !seen[key] {
				seen[key], all = true, append(all, toleration)
			}
		}
	}
	return all
}

// rules gives a device plugin's nodes what the values do not give to all.
func (p devicePlugin) rules(v *chartValues) (rules []rule) {
	var own rule
	if v.DevicePlugin.SharedDevNum == 0 {
		own.SharedDevNum = p.SharedDevNum
	}
	if v.Plugin.Policy == "" {
		own.policyValues = p.policy()
	}
	if len(p.allowed) > 0 {
		own.Exclude = new(true)
	}
	if own.SharedDevNum != 0 || own.Policy != "" || own.Exclude != nil {
		rules = append(rules, own)
	}
	for ids := range slices.Chunk(slices.Concat(p.allowed, p.denied), maxRuleGPUs) {
		rules = append(rules, rule{GPUs: ids, Exclude: new(len(p.denied) > 0)})
	}
	// The chart's plugin runs only on those nodes anyway if all device plugins have one selector.
	for i := 0; len(v.Plugin.NodeSelector) == 0 && i < len(rules); i++ {
		rules[i].NodeSelector = p.NodeSelector
	}
	return rules
}

// valuesComment shows the values among the manifests, where kubectl passes over them.
func valuesComment(values string) *document {
	d := &document{piece: piece{changed: true}}
	if values != "" {
		d.rewritten = "# Helm values in place of GpuDevicePlugin. With --values, kubectl gpu migrate prints them as a file.\n" + prefixLines("#   ", values)
	}
	return d
}
