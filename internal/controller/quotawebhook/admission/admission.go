// Package admission serves a validating webhook for ResourceClaims.
package admission

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// Timeout is how long the API server is to wait for an answer.
	Timeout = 20 * time.Second
	// maxReview has room for two objects of the largest size that the API server takes.
	maxReview = 7 << 20
	drainTime = 5 * time.Second
)

// Review is a claim as it would be stored.
type Review struct {
	Claim  *resourceapi.ResourceClaim
	DryRun bool
	// ByKubernetes is true if the writer is the scheduler or the controller that makes pods' claims.
	ByKubernetes bool
}

// Judge returns nil to admit a claim.
type Judge func(context.Context, Review) error

func isKubernetes(username string) bool {
	return username == "system:kube-scheduler" || username == "system:kube-controller-manager" || username == "system:serviceaccount:kube-system:resource-claim-controller"
}

// Serve answers the API server until ctx ends, and then finishes the reviews that it has begun.
func Serve(ctx context.Context, listener net.Listener, certificate func() (*tls.Certificate, error), judge Judge) error {
	config := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate() }}
	// With HTTP/2, all reviews would share one connection, and so one replica.
	config.NextProtos = []string{"http/1.1"}
	server := &http.Server{Handler: judge, ReadTimeout: Timeout, WriteTimeout: Timeout, IdleTimeout: 5 * time.Minute}
	defer func() { _ = server.Close() }()
	draining := manager.Server{Name: "quota", Server: server, Listener: tls.NewListener(listener, config), ShutdownTimeout: new(drainTime)}
	if err := draining.Start(ctx); err != nil {
		return fmt.Errorf("serve the quota webhook: %w", err)
	}
	return nil
}

func (j Judge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var claim resourceapi.ResourceClaim
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReview)).Decode(&review)
	if err == nil && review.Request == nil {
		err = errors.New("it has no request")
	} else if err == nil {
		err = json.Unmarshal(review.Request.Object.Raw, &claim)
	}
	if err != nil {
		http.Error(w, "not an AdmissionReview of a ResourceClaim: "+err.Error(), http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if err := j(r.Context(), Review{&claim, ptr.Deref(review.Request.DryRun, false), isKubernetes(review.Request.UserInfo.Username)}); err != nil {
		response.Allowed, response.Result = false, &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: err.Error()}
		if errors.Is(err, quota.ErrExceeded) {
			response.Result.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: v1alpha2.ConditionQuotaExceeded, Message: err.Error()}}}
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}
