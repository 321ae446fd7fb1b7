package kube

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path"
	"strings"
	"time"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
)

const (
	// TokenHeader carries a token through the API server's proxy, which drops the header Authorization.
	TokenHeader = "X-Intel-Gpu-Dra-Token"
	// TokenAudience is that of tokens in TokenHeader. The API server itself accepts none of them.
	TokenAudience = "intel-gpu-dra"

	// grantLifetime is how long a right that was taken away can go on working.
	grantLifetime = time.Minute
	cacheSize     = 1024
	// An address may cause failureBurst reviews in vain, and then one each second.
	failureBurst  = 20
	reviewTimeout = 10 * time.Second
)

// Guard lets a request through if its token's user may get the path as a non-resource URL, as
// Kubernetes' own components do.
type Guard struct {
	client  kubernetes.Interface
	clock   clock.PassiveClock
	granted *utilcache.LRUExpireCache
	// reviewing has one review run at a time, which leaves the client's rate limit to the program's work.
	reviewing chan struct{}
	// failures has a *rate.Limiter for each address.
	failures *lru.Cache
}

// NewGuard returns a guard that asks the API server.
func NewGuard(client kubernetes.Interface, clock clock.PassiveClock) *Guard {
	return &Guard{
		client: client, clock: clock, granted: utilcache.NewLRUExpireCacheWithClock(cacheSize, clock),
		reviewing: make(chan struct{}, 1), failures: lru.New(cacheSize),
	}
}

// credentials are what a request shows, and what for.
type credentials struct{ token, audience, path string }

func credentialsOf(r *http.Request) credentials {
	if token := r.Header.Get(TokenHeader); token != "" {
		return credentials{token, TokenAudience, r.URL.Path}
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return credentials{token: strings.TrimSpace(token), path: r.URL.Path}
	}
	return credentials{}
}

// Protect wraps a handler.
func (g *Guard) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		status, message := g.check(r.Context(), credentialsOf(r), address)
		if status == http.StatusOK {
			next.ServeHTTP(w, r)
			return
		}
		if status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		http.Error(w, message, status)
	})
}

func (g *Guard) check(ctx context.Context, c credentials, address string) (status int, message string) {
	if c.token == "" {
		return http.StatusUnauthorized, "this needs a bearer token"
	}
	if _, granted := g.granted.Get(c); granted {
		return http.StatusOK, ""
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	select {
	case g.reviewing <- struct{}{}:
		defer func() { <-g.reviewing }()
	case <-ctx.Done():
		return http.StatusServiceUnavailable, "too many tokens wait to be checked"
	}
	failures := g.failuresOf(address)
	if failures.TokensAt(g.clock.Now()) < 1 {
		return http.StatusTooManyRequests, "too many refused requests have come from this address"
	}
	status, message = g.review(ctx, c)
	if status == http.StatusOK {
		g.granted.Add(c, nil, grantLifetime)
	} else {
		failures.AllowN(g.clock.Now(), 1)
	}
	return status, message
}

func (g *Guard) failuresOf(address string) *rate.Limiter {
	if limiter, known := g.failures.Get(address); known {
		return limiter.(*rate.Limiter)
	}
	limiter := rate.NewLimiter(1, failureBurst)
	g.failures.Add(address, limiter)
	return limiter
}

func (g *Guard) review(ctx context.Context, c credentials) (status int, message string) {
	identity, err := g.client.AuthenticationV1().TokenReviews().Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: c.token, Audiences: strings.Fields(c.audience)},
	}, metav1.CreateOptions{})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Reviewing a token failed")
		return http.StatusServiceUnavailable, "the token cannot be checked now"
	}
	if !identity.Status.Authenticated {
		return http.StatusUnauthorized, "the token is not valid"
	}
	user := identity.Status.User
	question := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: c.path},
	}
	for key, values := range user.Extra {
		question.Extra[key] = authorizationv1.ExtraValue(values)
	}
	access, err := g.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Reviewing a user's rights failed")
		return http.StatusServiceUnavailable, "the user's rights cannot be checked now"
	}
	if !access.Status.Allowed {
		return http.StatusForbidden, fmt.Sprintf("%s may not get %s; that takes the ClusterRole intel-gpu-dra-%s", user.Username, c.path, path.Base(c.path))
	}
	return http.StatusOK, ""
}
