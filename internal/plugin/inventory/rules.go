package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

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
	SetFault func(condition, message string)

	status            *async.Value[Status]
	configMaps, nodes cache.Store
	// changed has a value after either has changed.
	changed chan struct{}
	// good is the last settings that were valid, if any were.
	good *settings.Settings
}

// WatchRules also keeps the Node's UID in the status current.
func (i *Inventory) WatchRules(ctx context.Context, info cluster.Info) error {
	i.status.Update(func(s *Status) { s.Info = info })
	w := &i.Rules
	w.status, w.changed = &i.status, make(chan struct{}, 1)
	err := w.watchNode(ctx)
	if err == nil && w.ConfigMap != "" {
		err = w.watchConfigMap(ctx)
	}
	if err != nil {
		return fmt.Errorf("watch the settings: %w", err)
	}
	// That they exist is no change.
	select {
	case <-w.changed:
	default:
	}
	return nil
}

func (w *Rules) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *Rules) watchNode(ctx context.Context) error {
	informer := coreinformers.NewTypedFilteredNodeInformer(w.Client, 0, nil, kube.Named(w.NodeName))
	w.nodes = informer.GetStore()
	seen := func(uid types.UID) {
		w.status.Update(func(s *Status) { s.NodeUID = uid })
		w.signal()
	}
	return kube.Watch(ctx, informer, coreinformers.NodeHandlerFuncs{
		AddFunc:    func(self *corev1.Node) { seen(self.UID) },
		DeleteFunc: func(coreinformers.DeletedNode) { seen("") },
		UpdateFunc: func(before, after *corev1.Node) {
			if before.UID != after.UID || !maps.Equal(before.Labels, after.Labels) || devicePluginFault(before) != devicePluginFault(after) {
				seen(after.UID)
			}
		},
	})
}

func (w *Rules) watchConfigMap(ctx context.Context) error {
	informer := coreinformers.NewTypedFilteredConfigMapInformer(w.Client, w.Namespace, 0, nil, kube.Named(w.ConfigMap))
	w.configMaps = informer.GetStore()
	return kube.Watch(ctx, informer, coreinformers.ConfigMapHandlerFuncs{
		AddFunc:    func(*corev1.ConfigMap) { w.signal() },
		UpdateFunc: func(_, _ *corev1.ConfigMap) { w.signal() },
		DeleteFunc: func(coreinformers.DeletedConfigMap) { w.signal() },
	})
}

// current returns the rules for this node, and puts all else that the two objects say in the status.
// Bad settings leave the last good ones in force; if there were none, the rules are nil. Calls must
// not overlap.
func (w *Rules) current() offer.Rules {
	self, found := only[*corev1.Node](w.nodes)
	if found {
		w.SetFault(v1alpha2.ConditionDevicePluginRunning, devicePluginFault(self))
	}
	if w.configMaps == nil {
		return w.Defaults
	}
	if parsed, err := w.parse(); err != nil {
		w.SetFault(v1alpha2.ConditionSettingsRefused, fmt.Sprintf("ConfigMap %s is refused, and the offers stay as they were: %v", w.ConfigMap, err))
		if w.good == nil {
			// The admin may have chosen to spare pods, and an eviction cannot be undone.
			w.status.Update(func(s *Status) { s.Effects = offer.SparingEffects() })
		}
	} else {
		w.SetFault(v1alpha2.ConditionSettingsRefused, "")
		w.status.Update(func(s *Status) { s.Effects = parsed.TaintEffects })
		w.good = &parsed
	}
	if configMap, found := only[*corev1.ConfigMap](w.configMaps); found {
		uninstalling := metav1.HasAnnotation(configMap.ObjectMeta, names.UninstallAnnotation)
		w.status.Update(func(s *Status) { s.Uninstalling = uninstalling })
	}
	if w.good == nil || !found {
		return nil
	}
	return w.good.On(self.Labels, w.Defaults)
}

// parse takes a missing ConfigMap for an accident: to go without it could offer an excluded GPU.
func (w *Rules) parse() (settings.Settings, error) {
	configMap, found := only[*corev1.ConfigMap](w.configMaps)
	if !found {
		return settings.Settings{}, errors.New("it does not exist")
	}
	text, found := configMap.Data[settingsKey]
	if !found {
		return settings.Settings{}, errors.New("it has no key " + settingsKey)
	}
	return settings.Parse(text)
}

func only[T *corev1.Node | *corev1.ConfigMap](store cache.Store) (object T, found bool) {
	if all := store.List(); len(all) > 0 {
		object, found = all[0].(T)
	}
	return object, found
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
