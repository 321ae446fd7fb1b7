// Package alerts turns Alertmanager's notifications into reasons in spec.taintedDevices.
//
// It keeps nothing in memory: what it must remember is in spec.alerts, written together with the
// reasons. So any replica may take any notification.
package alerts

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// Options configure the webhook. The zero value is off.
type Options struct {
	address                string
	tokenFile, tokenSecret string
	filter                 filter
}

// AddTo registers the flags.
func (o *Options) AddTo(flags *pflag.FlagSet) {
	flags.StringVar(&o.address, "alert-address", "", "where to accept Alertmanager webhooks, as in :7777; by default nowhere")
	flags.StringVar(&o.tokenFile, "alert-token-file", "", "the file with the bearer token that Alertmanager must send")
	flags.StringVar(&o.tokenSecret, "alert-token-secret", "", "a Secret with that token under the key token, in place of the file; an empty one is filled in")
	flags.StringArrayVar(&o.filter.names, "alert-name", nil, "an alert `name` to accept; may be repeated; by default all")
	o.filter.groups = map[string][]string{}
	flags.Func("alert-group", "a `label=value` that notifications must be grouped by; repeat it for more labels, or other values of one", o.filter.addGroup)
}

// Enabled reports whether there is anything to serve.
func (o *Options) Enabled() bool { return o.address != "" }

// Serve accepts notifications until ctx ends. It calls serving once it has its token and listens.
func (o *Options) Serve(ctx context.Context, clients kube.Clients, events record.EventRecorder, namespace string, clock clock.PassiveClock, serving func()) error {
	token, err := o.openToken(ctx, clients, namespace)
	if err != nil {
		return err
	}
	states := &store{client: clients.GPU.GpuV1alpha2().GpuAllocationStates(namespace), events: events, clock: clock}
	server := &http.Server{
		Addr:              o.address,
		Handler:           newHandler(token, o.filter, states),
		BaseContext:       func(net.Listener) context.Context { serving(); return ctx },
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       time.Minute,
		MaxHeaderBytes:    16 << 10,
	}
	// Alertmanager sends again what is cut off.
	defer func() { _ = server.Close() }()
	return (&manager.Server{Name: "alerts", Server: server, ShutdownTimeout: new(time.Second)}).Start(ctx)
}

func (o *Options) openToken(ctx context.Context, clients kube.Clients, namespace string) (tokenSource, error) {
	if o.tokenFile == "" && o.tokenSecret != "" {
		return secretToken(ctx, clients.Core, namespace, o.tokenSecret)
	}
	token := fileToken(o.tokenFile)
	if _, err := token(); err != nil {
		return nil, fmt.Errorf("--alert-address needs a token in --alert-token-file or --alert-token-secret: %w", err)
	}
	return token, nil
}
