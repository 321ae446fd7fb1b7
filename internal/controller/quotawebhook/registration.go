package quotawebhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"

	admissionapi "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/quotawebhook/admission"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/quotawebhook/certs"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const renewalPoll = time.Hour

// Webhook says where a replica serves the quota webhook.
type Webhook struct {
	// Listener is nil if quotas are not enforced.
	Listener net.Listener
	// URL is where the API server finds the replicas. By default, that is the chart's Service.
	URL *url.URL
}

func theWebhook[T client.Object](T) []reconcile.Request {
	return []reconcile.Request{reconciler.Request("", names.Quota)}
}

func (q *Reconciler) quotaNamespaces() []string {
	namespaces := sets.New[string]()
	all, _ := q.Quotas.Lister().List(labels.Everything())
	for _, object := range all {
		namespaces.Insert(object.Namespace)
	}
	return sets.List(namespaces)
}

func (q *Reconciler) target() (host string, config admissionapi.WebhookClientConfig) {
	if address := q.URL; address != nil {
		return address.Hostname(), admissionapi.WebhookClientConfig{URL: new(address.String())}
	}
	return names.Quota + "." + q.Namespace + ".svc",
		admissionapi.WebhookClientConfig{Service: &admissionapi.ServiceReference{Namespace: q.Namespace, Name: names.Quota, Port: new(int32(443))}}
}

func (q *Reconciler) certificate() (*tls.Certificate, error) {
	secret, err := q.Secrets.Lister().Secrets(q.Namespace).Get(names.Quota)
	if err != nil {
		return nil, err
	}
	host, _ := q.target()
	return certs.Stored(secret.Data).Serving(host, q.Clock.Now())
}

// covers reports whether the API server is told to ask about a namespace's claims.
func (q *Reconciler) covers(namespace string) bool {
	configuration, err := q.Configurations.Lister().Get(names.Quota)
	return err == nil && slices.ContainsFunc(configuration.Webhooks, func(webhook admissionapi.ValidatingWebhook) bool {
		return slices.ContainsFunc(webhook.NamespaceSelector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return slices.Contains(r.Values, namespace) })
	})
}

// register fills in the Secret and the ValidatingWebhookConfiguration that the chart installs empty.
func (q *Reconciler) register(ctx context.Context) error {
	secret, secretErr := q.Secrets.Lister().Secrets(q.Namespace).Get(names.Quota)
	configuration, configurationErr := q.Configurations.Lister().Get(names.Quota)
	if err := errors.Join(secretErr, configurationErr); err != nil {
		return fmt.Errorf("GpuQuotas do not work until helm upgrade restores what is missing: %w", err)
	}
	host, target := q.target()
	stored, bundle, err := certs.Stored(secret.Data).Renew(host, q.Clock.Now())
	if err != nil {
		return err
	}
	if !equality.Semantic.DeepEqual(stored, certs.Stored(secret.Data)) {
		secret = secret.DeepCopy()
		secret.Data = stored
		if _, err := q.Clients.Core.CoreV1().Secrets(q.Namespace).Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
			return fmt.Errorf("store the webhook's certificate: %w", err)
		}
	}
	target.CABundle = bundle
	wanted := configuration.DeepCopy()
	wanted.Webhooks = webhooks(target, q.quotaNamespaces())
	if equality.Semantic.DeepEqual(wanted.Webhooks, withoutOthersSelectors(configuration).Webhooks) {
		return nil
	}
	if _, err := q.Clients.Core.AdmissionregistrationV1().ValidatingWebhookConfigurations().Update(ctx, wanted, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("register the webhook: %w", err)
	}
	return nil
}

// withoutOthersSelectors keeps the controller from fighting a managed control plane, which adds
// exemptions for its own namespaces to every webhook.
func withoutOthersSelectors(configuration *admissionapi.ValidatingWebhookConfiguration) *admissionapi.ValidatingWebhookConfiguration {
	ours := configuration.DeepCopy()
	for _, webhook := range ours.Webhooks {
		webhook.NamespaceSelector.MatchExpressions = slices.DeleteFunc(webhook.NamespaceSelector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return r.Operator == metav1.LabelSelectorOpNotIn || r.Operator == metav1.LabelSelectorOpDoesNotExist
		})
	}
	return ours
}

// webhooks names the namespaces with a quota, so that no other depends on the controller. It spells out
// every default, to compare equal with what is stored.
func webhooks(target admissionapi.WebhookClientConfig, namespaces []string) []admissionapi.ValidatingWebhook {
	if len(namespaces) == 0 {
		return nil
	}
	on := func(operation admissionapi.OperationType, resource string) admissionapi.RuleWithOperations {
		return admissionapi.RuleWithOperations{Operations: []admissionapi.OperationType{operation}, Rule: admissionapi.Rule{
			APIGroups: []string{resourceapi.GroupName}, APIVersions: []string{"v1"}, Resources: []string{resource}, Scope: new(admissionapi.NamespacedScope),
		}}
	}
	return []admissionapi.ValidatingWebhook{{
		Name: "quota." + v1alpha2.GroupName, ClientConfig: target,
		Rules: []admissionapi.RuleWithOperations{on(admissionapi.Create, "resourceclaims"), on(admissionapi.Update, "resourceclaims/status")},
		MatchConditions: []admissionapi.MatchCondition{{Name: "created-or-allocated", Expression: fmt.Sprintf(
			`oldObject == null || !oldObject.?status.?allocation.hasValue() && object.?status.?allocation.?devices.?results.orValue([]).exists(r, r.driver == %q)`, names.Driver)}},
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: namespaces},
		}},
		ObjectSelector: &metav1.LabelSelector{}, FailurePolicy: new(admissionapi.Fail), MatchPolicy: new(admissionapi.Equivalent),
		SideEffects: new(admissionapi.SideEffectClassNoneOnDryRun), TimeoutSeconds: new(int32(admission.Timeout / time.Second)), AdmissionReviewVersions: []string{"v1"},
	}}
}
