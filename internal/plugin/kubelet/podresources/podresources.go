// Package podresources compares a node's prepared claims with what the kubelet has given to pods.
package podresources

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/apimachinery/pkg/util/sets"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

const (
	timeout = 10 * time.Second
	// A full node's answer can exceed gRPC's default of 4 MiB.
	maxAnswerBytes = 64 << 20
)

// Device is one allocation of an offer. Claim is NAMESPACE/NAME.
type Device struct{ Claim, Offer, ShareID string }

// Listing is what the kubelet says.
type Listing struct {
	// Pods holds NAMESPACE/NAME of the pods that have not ended.
	Pods sets.Set[string]
	// Users holds POD/CONTAINER for each of this driver's devices.
	Users map[Device]sets.Set[string]
}

// List asks the kubelet. It connects anew each time, since a restart replaces the socket.
func List(ctx context.Context, socket string) (*Listing, error) {
	connection, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, fmt.Errorf("connect to the kubelet: %w", err)
	}
	defer func() { _ = connection.Close() }()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := podresourcesapi.NewPodResourcesListerClient(connection).List(ctx, &podresourcesapi.ListPodResourcesRequest{}, grpc.MaxCallRecvMsgSize(maxAnswerBytes))
	if err != nil {
		return nil, fmt.Errorf("list the kubelet's pod resources: %w", err)
	}
	return new(listingOf(answer.GetPodResources())), nil
}

func listingOf(pods []*podresourcesapi.PodResources) Listing {
	l := Listing{Pods: sets.New[string](), Users: map[Device]sets.Set[string]{}}
	for _, pod := range pods {
		l.Pods.Insert(pod.GetNamespace() + "/" + pod.GetName())
		for _, container := range pod.GetContainers() {
			user := pod.GetName() + "/" + container.GetName()
			for _, claim := range container.GetDynamicResources() {
				for _, resource := range claim.GetClaimResources() {
					if resource.GetDriverName() == names.Driver {
						device := Device{claim.GetClaimNamespace() + "/" + claim.GetClaimName(), resource.GetDeviceName(), resource.GetShareId()}
						if l.Users[device] == nil {
							l.Users[device] = sets.New[string]()
						}
						l.Users[device].Insert(user)
					}
				}
			}
		}
	}
	return l
}
