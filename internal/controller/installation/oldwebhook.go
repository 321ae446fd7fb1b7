package installation

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

const (
	oldWebhook  = "intel-gpu-dra-quota"
	removeRetry = 10 * time.Second
)

// OldWebhookRemover deletes the quota webhook of an earlier release, which kubectl apply leaves behind.
// With nobody to answer it, that would refuse every claim in a namespace with a quota.
type OldWebhookRemover struct {
	Clients kube.Clients
}

// Start returns once the webhook is gone, or ctx has ended.
func (r OldWebhookRemover) Start(ctx context.Context) error {
	_ = wait.PollUntilContextCancel(ctx, removeRetry, true, func(ctx context.Context) (done bool, _ error) {
		err := r.Clients.Core.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(ctx, oldWebhook, metav1.DeleteOptions{})
		if done = err == nil || apierrors.IsNotFound(err); !done && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Removing the quota webhook of an earlier release failed")
		}
		return done, nil
	})
	return nil
}
