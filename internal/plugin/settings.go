package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/settings"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

const (
	settingsKey       = "settings.yaml"
	reasonBadSettings = "SettingsRefused"
)

// settingsWatch follows the admin's ConfigMap and the node's labels.
type settingsWatch struct {
	env        *environment
	configMaps cache.Store
	nodes      cache.Store
	// changed has a value after either has changed.
	changed chan struct{}
	// good is the last settings that were valid, if any were.
	good *settings.Settings
}

// watchSettings also keeps the Node's UID on the board.
func watchSettings(ctx context.Context, env *environment) (*settingsWatch, error) {
	w := &settingsWatch{env: env, changed: make(chan struct{}, 1)}
	err := w.watchNode(ctx)
	if err == nil && env.SettingsConfigMap != "" {
		err = w.watchConfigMap(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("watch the settings: %w", err)
	}
	// That they exist is no change.
	select {
	case <-w.changed:
	default:
	}
	return w, nil
}

func (w *settingsWatch) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *settingsWatch) watchNode(ctx context.Context) error {
	informer := coreinformers.NewTypedFilteredNodeInformer(w.env.Clients.Core, 0, nil, kube.Named(w.env.NodeName))
	w.nodes = informer.GetStore()
	seen := func(uid types.UID) {
		w.env.update(func(f *facts) { f.nodeUID = uid })
		w.signal()
	}
	return kube.Watch(ctx, informer, coreinformers.NodeHandlerFuncs{
		AddFunc:    func(self *corev1.Node) { seen(self.UID) },
		DeleteFunc: func(coreinformers.DeletedNode) { seen("") },
		UpdateFunc: func(before, after *corev1.Node) {
			if before.UID != after.UID || !maps.Equal(before.Labels, after.Labels) || devicePluginTrouble(before) != devicePluginTrouble(after) {
				seen(after.UID)
			}
		},
	})
}

func (w *settingsWatch) watchConfigMap(ctx context.Context) error {
	informer := coreinformers.NewTypedFilteredConfigMapInformer(w.env.Clients.Core, w.env.Namespace, 0, nil, kube.Named(w.env.SettingsConfigMap))
	w.configMaps = informer.GetStore()
	return kube.Watch(ctx, informer, coreinformers.ConfigMapHandlerFuncs{
		AddFunc:    func(*corev1.ConfigMap) { w.signal() },
		UpdateFunc: func(_, _ *corev1.ConfigMap) { w.signal() },
		DeleteFunc: func(coreinformers.DeletedConfigMap) { w.signal() },
	})
}

// current returns the rules for this node, and puts all else that the two objects say on the board.
// Bad settings leave the last good ones in force; if there were none, the rules are nil. Calls must
// not overlap.
func (w *settingsWatch) current() offer.Rules {
	self, found := only[*corev1.Node](w.nodes)
	if found {
		w.env.setTrouble(reasonDevicePlugin, devicePluginTrouble(self))
	}
	if w.configMaps == nil {
		return w.env.Offers
	}
	if parsed, err := w.parse(); err != nil {
		w.env.setTrouble(reasonBadSettings, fmt.Sprintf("ConfigMap %s is refused, and the offers stay as they were: %v", w.env.SettingsConfigMap, err))
		if w.good == nil {
			// The admin may have chosen to spare pods, and an eviction cannot be undone.
			w.env.update(func(f *facts) { f.effects = offer.SparingEffects() })
		}
	} else {
		w.env.setTrouble(reasonBadSettings, "")
		w.env.update(func(f *facts) { f.effects = parsed.TaintEffects })
		w.good = &parsed
	}
	if configMap, found := only[*corev1.ConfigMap](w.configMaps); found {
		w.env.update(func(f *facts) { f.uninstalling = metav1.HasAnnotation(configMap.ObjectMeta, names.UninstallAnnotation) })
	}
	if w.good == nil || !found {
		return nil
	}
	return w.good.On(self.Labels, w.env.Offers)
}

// parse takes a missing ConfigMap for an accident: to go without it could offer an excluded GPU.
func (w *settingsWatch) parse() (settings.Settings, error) {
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
