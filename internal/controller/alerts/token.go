package alerts

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

const tokenKey = "token"

// refillInterval is how soon a Secret is filled again after a failed write.
const refillInterval = 10 * time.Second

// tokenSource is asked at each request, so that a new token needs no restart.
type tokenSource func() (string, error)

func tokenIn(data []byte, where string) (string, error) {
	token := strings.TrimSpace(string(data))
	if token == "" {
		return "", fmt.Errorf("%s is empty", where)
	}
	return token, nil
}

func fileToken(path string) tokenSource {
	return func() (string, error) {
		data, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		return tokenIn(data, path)
	}
}

// secretToken follows a Secret until ctx ends, and gives it a token if it has none. A chart that made one
// up would differ each time that it is rendered.
func secretToken(ctx context.Context, client kubernetes.Interface, namespace, name string) (tokenSource, error) {
	fill := func(secret *corev1.Secret) {
		if len(secret.Data) > 0 {
			return
		}
		secret = secret.DeepCopy()
		secret.Data = map[string][]byte{tokenKey: []byte(rand.Text() + rand.Text())}
		// A conflict means that another replica was first.
		_, err := client.CoreV1().Secrets(namespace).Update(ctx, secret, metav1.UpdateOptions{})
		if err != nil && !apierrors.IsConflict(err) {
			klog.FromContext(ctx).Error(err, "Generating the alert webhook's token failed")
		}
	}
	informer := coreinformers.NewTypedFilteredSecretInformer(client, namespace, refillInterval, nil, kube.Named(name))
	err := kube.Watch(ctx, informer, coreinformers.SecretHandlerFuncs{AddFunc: fill, UpdateFunc: func(_, secret *corev1.Secret) { fill(secret) }})
	return func() (string, error) {
		secret, err := corelisters.NewSecretLister(informer.GetIndexer()).Secrets(namespace).Get(name)
		if err != nil {
			return "", err
		}
		return tokenIn(secret.Data[tokenKey], "the key token of Secret "+name)
	}, err
}

// hasToken reports whether an Authorization header has the token. It compares hashes, so that the time
// it takes does not give away the token's length either.
func hasToken(header, token string) bool {
	scheme, given, _ := strings.Cut(header, " ")
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}
