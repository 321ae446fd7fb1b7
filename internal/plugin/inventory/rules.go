package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/cluster"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/inventory/settings"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const settingsKey = "settings.yaml"

// Rules follows the admin's ConfigMap and the node's labels.
type Rules struct {
	Client   kubernetes.Interface
	NodeName string
	// ConfigMap may be empty.
	Namespace, ConfigMap string
	// Defaults is for GPUs that no rule says otherwise of.
	Defaults offer.Config
	SetFault func(condition, cause string)

	sources async.Value[sources]
	// outdated is closed once the sources differ from those that current has read.
	outdated <-chan struct{}
	// good is the last settings that were valid, if any were.
	good *settings.Settings
}

// sources has nil for an object that does not exist.
type sources struct {
	node      *corev1.Node
	configMap *corev1.ConfigMap
}

// WatchRules also keeps the Node's UID in the status current.
func (i *Inventory) WatchRules(ctx context.Context, info cluster.Info) error {
	i.status.Update(func(s *Status) { s.Info = info })
	err := i.Rules.watchNode(ctx, &i.status)
	if err == nil && i.Rules.ConfigMap != "" {
		err = i.Rules.watchConfigMap(ctx)
	}
	if err != nil {
		return fmt.Errorf("watch the settings: %w", err)
	}
	return nil
}

func (r *Rules) watchNode(ctx context.Context, status *async.Value[Status]) error {
	informer := coreinformers.NewTypedFilteredNodeInformer(r.Client, 0, nil, kube.Named(r.NodeName))
	seen := func(self *corev1.Node) {
		status.Update(func(s *Status) { s.NodeUID = cmp.Or(self, &corev1.Node{}).UID })
		r.sources.Update(func(s *sources) { s.node = self })
	}
	return kube.Watch(ctx, informer, coreinformers.NodeHandlerFuncs{
		AddFunc:    seen,
		DeleteFunc: func(coreinformers.DeletedNode) { seen(nil) },
		UpdateFunc: func(before, after *corev1.Node) {
			if before.UID != after.UID || !maps.Equal(before.Labels, after.Labels) || devicePluginFault(before) != devicePluginFault(after) {
				seen(after)
			}
		},
	})
}

func (r *Rules) watchConfigMap(ctx context.Context) error {
	informer := coreinformers.NewTypedFilteredConfigMapInformer(r.Client, r.Namespace, 0, nil, kube.Named(r.ConfigMap))
	seen := func(configMap *corev1.ConfigMap) { r.sources.Update(func(s *sources) { s.configMap = configMap }) }
	return kube.Watch(ctx, informer, coreinformers.ConfigMapHandlerFuncs{
		AddFunc:    seen,
		UpdateFunc: func(_, after *corev1.ConfigMap) { seen(after) },
		DeleteFunc: func(coreinformers.DeletedConfigMap) { seen(nil) },
	})
}

// current returns the rules for this node, and puts all else that the two objects say in the status.
// Bad settings leave the last good ones in force; if there were none, the rules are nil. Calls must
// not overlap.
func (r *Rules) current(status *async.Value[Status]) offer.Rules {
	seen, outdated := r.sources.Watch()
	r.outdated = outdated
	if seen.node != nil {
		r.SetFault(v1alpha2.ConditionDevicePluginRunning, devicePluginFault(seen.node))
	}
	if r.ConfigMap == "" {
		return r.Defaults
	}
	if parsed, err := parse(seen.configMap); err != nil {
		r.SetFault(v1alpha2.ConditionSettingsRefused, fmt.Sprintf("ConfigMap %s is refused, and the offers stay as they were: %v", r.ConfigMap, err))
		if r.good == nil {
			// The admin may have chosen to spare pods, and an eviction cannot be undone.
			status.Update(func(s *Status) { s.Effects = offer.SparingEffects() })
		}
	} else {
		r.SetFault(v1alpha2.ConditionSettingsRefused, "")
		status.Update(func(s *Status) { s.Effects = parsed.TaintEffects })
		r.good = &parsed
	}
	if seen.configMap != nil {
		status.Update(func(s *Status) {
			s.Uninstalling = metav1.HasAnnotation(seen.configMap.ObjectMeta, names.UninstallAnnotation)
		})
	}
	if r.good == nil || seen.node == nil {
		return nil
	}
	return r.good.On(seen.node.Labels, r.Defaults)
}

// parse takes a missing ConfigMap for an accident: to go without it could offer an excluded GPU.
func parse(configMap *corev1.ConfigMap) (settings.Settings, error) {
	if configMap == nil {
		return settings.Settings{}, errors.New("it does not exist")
	}
	text, found := configMap.Data[settingsKey]
	if !found {
		return settings.Settings{}, errors.New("it has no key " + settingsKey)
	}
	return settings.Parse(text)
}

// devicePluginFault says so if Intel's device plugin offers the node's GPUs too. Only a device
// plugin puts these resources in a Node's status, and the kubelet counts them down to 0 when it goes.
func devicePluginFault(node *corev1.Node) string {
	var offered []string
	for _, name := range []corev1.ResourceName{names.ResourceI915, names.ResourceXe} {
		if amount := node.Status.Allocatable[name]; amount.Sign() > 0 {
			offered = append(offered, string(name))
		}
	}
	if len(offered) == 0 {
		return ""
	}
	return fmt.Sprintf("a device plugin also offers this node's GPUs, as %s, so one could be handed out twice", strings.Join(offered, " and "))
}
