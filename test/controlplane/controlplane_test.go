//go:build integration

package controlplane_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

const (
	binDir         = "../../bin"
	serviceAccount = "system:serviceaccount:default:default"
	nodeNameKey    = "authentication.kubernetes.io/node-name"
)

func TestControlPlane(t *testing.T) {
	cp := start(t, controlplane.Options{})
	admin := kubernetes.NewForConfigOrDie(cp.Config())

	t.Run("schedules a pod onto a node that has no kubelet", func(t *testing.T) {
		_, err := admin.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "node-1"},
			Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
		}, metav1.CreateOptions{})
		assert.NoError(t, err)
		pods := admin.CoreV1().Pods("default")
		_, err = pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "pod"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}},
		}, metav1.CreateOptions{})
		assert.NoError(t, err)
		assert.NoError(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			pod, err := pods.Get(ctx, "pod", metav1.GetOptions{})
			return err == nil && pod.Spec.NodeName == "node-1", err
		}))
	})

	t.Run("issues tokens that RBAC confines", func(t *testing.T) {
		token, err := admin.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), "default",
			&authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		assert.NoError(t, err)
		config := rest.AnonymousClientConfig(cp.Config())
		config.BearerToken = token.Status.Token
		if got := whoAmI(t, config).Username; got != serviceAccount {
			t.Errorf("user = %q, want %q", got, serviceAccount)
		}
		_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		if !apierrors.IsForbidden(err) {
			t.Errorf("list nodes: got %v, want forbidden", err)
		}
	})

	t.Run("impersonates a service account on a node", func(t *testing.T) {
		config := cp.Config()
		config.Impersonate = rest.ImpersonationConfig{UserName: serviceAccount, Extra: map[string][]string{nodeNameKey: {"node-1"}}}
		if got := whoAmI(t, config).Extra[nodeNameKey]; !slices.Equal(got, []string{"node-1"}) {
			t.Errorf("node name = %v, want node-1", got)
		}
	})
}

func TestAPIServerOnlyTakesFlagsAndStops(t *testing.T) {
	cp := start(t, controlplane.Options{APIServerOnly: true, APIServerFlags: []string{"--runtime-config=batch/v1=false"}})
	admin := kubernetes.NewForConfigOrDie(cp.Config())
	if _, err := admin.BatchV1().Jobs("default").List(t.Context(), metav1.ListOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("list jobs: got %v, want not found", err)
	}

	cp.Stop()
	if _, err := admin.Discovery().ServerVersion(); err == nil {
		t.Error("the API server answers after Stop")
	}
	if _, err := os.Stat(cp.Kubeconfig()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("kubeconfig after Stop: got %v, want it gone", err)
	}
}

func TestFailedStartQuotesTheLog(t *testing.T) {
	_, err := controlplane.Start(t.Context(), binDir, controlplane.Options{APIServerFlags: []string{"--no-such-flag"}})
	if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
		t.Errorf("got %v, want the API server's complaint", err)
	}
}

func start(t *testing.T, opts controlplane.Options) *controlplane.ControlPlane {
	t.Helper()
	began := time.Now()
	cp, err := controlplane.Start(t.Context(), binDir, opts)
	assert.NoError(t, err)
	t.Cleanup(cp.Stop)
	t.Logf("started in %v", time.Since(began).Round(time.Millisecond))
	return cp
}

func whoAmI(t *testing.T, config *rest.Config) authenticationv1.UserInfo {
	t.Helper()
	review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().
		Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	assert.NoError(t, err)
	return review.Status.UserInfo
}
