package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"

	corev1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/settings"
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

func watchSettings(ctx context.Context, env *environment) (*settingsWatch, error) {
	w := &settingsWatch{env: env, changed: make(chan struct{}, 1)}
	if env.SettingsConfigMap == "" {
		return w, nil
	}
	signal := func() {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
	configMaps := coreinformers.NewTypedFilteredConfigMapInformer(env.Clients.Core, env.Namespace, 0, nil, kube.Named(env.SettingsConfigMap))
	nodes := coreinformers.NewTypedFilteredNodeInformer(env.Clients.Core, 0, nil, kube.Named(env.NodeName))
	_, configMapErr := configMaps.AddTypedEventHandler(coreinformers.ConfigMapHandlerFuncs{
		AddFunc:    func(*corev1.ConfigMap) { signal() },
		UpdateFunc: func(_, _ *corev1.ConfigMap) { signal() },
		DeleteFunc: func(coreinformers.DeletedConfigMap) { signal() },
	})
	_, nodeErr := nodes.AddTypedEventHandler(coreinformers.NodeHandlerFuncs{UpdateFunc: func(before, after *corev1.Node) {
		if !maps.Equal(before.Labels, after.Labels) || devicePluginTrouble(before) != devicePluginTrouble(after) {
			signal()
		}
	}})
	if err := errors.Join(configMapErr, nodeErr); err != nil {
		return nil, err
	}
	go configMaps.RunWithContext(ctx)
	go nodes.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), configMaps.HasSynced, nodes.HasSynced) {
		return nil, fmt.Errorf("watch the settings: %w", context.Cause(ctx))
	}
	w.configMaps, w.nodes = configMaps.GetStore(), nodes.GetStore()
	return w, nil
}

// current returns the rules for this node, and puts all else that the two objects say on the board.
// Bad settings leave the last good ones in force; if there were none, the rules are nil. Calls must not overlap.
func (w *settingsWatch) current() offer.Rules {
	if w.configMaps == nil {
		return w.env.Offers
	}
	if parsed, err := w.parse(); err != nil {
		w.env.setTrouble(reasonBadSettings, fmt.Sprintf("ConfigMap %s is refused, and the offers stay as they were: %v", w.env.SettingsConfigMap, err))
	} else {
		w.env.setTrouble(reasonBadSettings, "")
		w.env.update(func(f *facts) { f.effects = parsed.TaintEffects })
		w.good = &parsed
	}
	if configMap, found := only[*corev1.ConfigMap](w.configMaps); found {
		w.env.update(func(f *facts) { f.uninstalling = metav1.HasAnnotation(configMap.ObjectMeta, names.UninstallAnnotation) })
	}
	self, found := only[*corev1.Node](w.nodes)
	if found {
		w.env.setTrouble(reasonDevicePlugin, devicePluginTrouble(self))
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
