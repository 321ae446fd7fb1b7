// Package kube holds what the controller and the plugin share in talking to Kubernetes.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned"
)

// Clients reaches Kubernetes' own API and ours.
type Clients struct {
	Core kubernetes.Interface
	GPU  versioned.Interface
}

// NewClients returns the clients for a configuration.
func NewClients(config *rest.Config) (Clients, error) {
	core, err := kubernetes.NewForConfig(config)
	if err != nil {
		return Clients{}, err
	}
	gpu, err := versioned.NewForConfig(config)
	return Clients{Core: core, GPU: gpu}, err
}

// Recorder returns a recorder of Events that works until ctx ends.
func (c Clients) Recorder(ctx context.Context, source corev1.EventSource) record.EventRecorder {
	types := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(types))
	utilruntime.Must(v1alpha2.AddToScheme(types))
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// By default all Events of an object share one budget, and one noisy GPU would silence the rest.
		SpamKeyFunc: func(event *corev1.Event) string {
			return string(event.InvolvedObject.UID) + event.Reason + event.Message
		},
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.Core.CoreV1().Events("")})
	return broadcaster.NewRecorder(types, source)
}

// Flags are those that both programs have.
type Flags struct {
	// Namespace is the driver's own.
	Namespace    string
	ProbeAddress string

	kubeconfig string
	qps        float32
	burst      int
}

// AddTo registers the flags.
func (f *Flags) AddTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), "intel-gpu-dra"), "the namespace of the GpuAllocationStates; by default $POD_NAMESPACE")
	flags.StringVar(&f.ProbeAddress, "probe-address", "", "where to serve /healthz, /readyz and /metrics, as in :8080; by default nowhere")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "path of a kubeconfig; by default, $KUBECONFIG or the pod's service account")
	flags.Float32Var(&f.qps, "kube-api-qps", 200, "requests per second to the API server")
	flags.IntVar(&f.burst, "kube-api-burst", 400, "requests to the API server in a burst")
}

// Clients connects as the flags say.
func (f *Flags) Clients() (Clients, error) {
	config, err := f.Config()
	if err != nil {
		return Clients{}, err
	}
	return NewClients(config)
}

// Config says how to reach the API server.
func (f *Flags) Config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("find the API server: %w", err)
	}
	// Within a cluster, compression costs more than it saves.
	config.QPS, config.Burst, config.DisableCompression = f.qps, f.burst, true
	return config, nil
}

// Watch runs an informer until ctx ends. It returns once the handler has seen what exists.
func Watch[T cache.Object](ctx context.Context, informer cache.TypedSharedIndexInformer[T], handler cache.TypedResourceEventHandlerFuncs[T]) error {
	registration, err := informer.AddTypedEventHandler(handler)
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitFor(ctx, "", registration.HasSyncedChecker()) {
		return context.Cause(ctx)
	}
	return nil
}

// Field selectors for pods.
const (
	Unscheduled = "status.phase=Pending,spec.nodeName="
	NotEnded    = "status.phase!=Succeeded,status.phase!=Failed"
)

// Named narrows an informer to the object with this name.
func Named(name string) func(*metav1.ListOptions) {
	return func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	}
}
