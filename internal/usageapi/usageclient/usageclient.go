// Package usageclient asks the plugins for their usageapi.Report, through the API server's pod proxy.
package usageclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/usageapi"
)

// PluginSelector selects the plugins' pods, and their DaemonSet.
const PluginSelector = "app.kubernetes.io/name=intel-gpu-dra,app.kubernetes.io/component=kubelet-plugin"

const (
	pluginPort        = "8081"
	account           = "intel-gpu-dra-usage"
	shortestTokenLife = 10 * time.Minute
	timeout           = 10 * time.Second
	// maxAnswer is several times the report of a node that has all the claims that it may have.
	maxAnswer = 4 << 20
)

// Client is good for ten minutes, the life of its token.
type Client struct {
	core             *rest.RESTClient
	namespace, token string
}

// New gets a token that only the plugins accept. namespace is the driver's.
func New(ctx context.Context, client kubernetes.Interface, namespace string) (Client, error) {
	core, _ := client.CoreV1().RESTClient().(*rest.RESTClient)
	if core == nil {
		return Client{}, errors.New("the client has no connection")
	}
	request, err := client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: []string{kube.TokenAudience}, ExpirationSeconds: new(int64(shortestTokenLife.Seconds()))},
	}, metav1.CreateOptions{})
	if err != nil {
		return Client{}, fmt.Errorf("get a token for the plugins: %w", err)
	}
	return Client{core, namespace, request.Status.Token}, nil
}

// Ask returns a plugin's last scan.
func (c Client) Ask(ctx context.Context, plugin *corev1.Pod) (report usageapi.Report, err error) {
	if plugin.Status.Phase != corev1.PodRunning {
		return report, fmt.Errorf("its plugin is %s", plugin.Status.Phase)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := c.get(ctx, plugin.Name)
	if err != nil {
		return report, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswer))
	if err != nil {
		return report, fmt.Errorf("read its answer: %w", err)
	} else if response.StatusCode != http.StatusOK {
		// The body is the plugin's text, or the API server's Status.
		status := metav1.Status{Message: strings.TrimSpace(string(body))}
		if _ = json.Unmarshal(body, &status); status.Message == "" {
			status.Message = response.Status
		}
		return report, fmt.Errorf("%.300s", status.Message)
	}
	err = json.Unmarshal(body, &report)
	report.Node = plugin.Spec.NodeName
	return report, err
}

// get stands in for client-go's request, which would read any amount from a node, and follow its redirect with
// the caller's credentials.
func (c Client) get(ctx context.Context, pod string) (*http.Response, error) {
	url := c.core.Get().Namespace(c.namespace).Resource("pods").Name(pod + ":" + pluginPort).SubResource("proxy").Suffix(usageapi.Route).URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set(kube.TokenHeader, c.token)
	direct := *c.core.Client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return direct.Do(request)
}
