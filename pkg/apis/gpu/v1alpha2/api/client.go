package api

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned"
	typed "github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/typed/gpu/v1alpha2"
)

// GpuAllocationStateConfig identifies a GpuAllocationState.
type GpuAllocationStateConfig struct {
	Name      string
	Namespace string
	// Owner, if set, is the only owner of an object that Create makes.
	Owner *metav1.OwnerReference
}

// GpuAllocationState holds one API object and reads and writes it. A call that succeeds overwrites
// the held object, in place, with the server's reply. One that fails leaves it alone and returns
// the API error unwrapped. It is not safe for concurrent use.
type GpuAllocationState struct {
	*v1alpha2.GpuAllocationState

	// Available and Consumed are keyed by device UID. Only UpdateAvailableAndConsumed sets them.
	Available map[string]*AllocatableGpu
	Consumed  map[string]*AllocatableGpu

	clientset versioned.Interface
}

// NewGpuAllocationState holds a new, empty object. It does no I/O.
func NewGpuAllocationState(config *GpuAllocationStateConfig, clientset versioned.Interface) *GpuAllocationState {
	object := &v1alpha2.GpuAllocationState{ObjectMeta: metav1.ObjectMeta{Name: config.Name, Namespace: config.Namespace}}
	if config.Owner != nil {
		object.OwnerReferences = []metav1.OwnerReference{*config.Owner}
	}
	return &GpuAllocationState{
		GpuAllocationState: object,
		Available:          map[string]*AllocatableGpu{},
		Consumed:           map[string]*AllocatableGpu{},
		clientset:          clientset,
	}
}

// Get reads the object.
func (g *GpuAllocationState) Get(ctx context.Context) error {
	return g.hold(g.client().Get(ctx, g.Name, metav1.GetOptions{}))
}

// Create submits the held object.
func (g *GpuAllocationState) Create(ctx context.Context) error {
	return g.hold(g.client().Create(ctx, g.DeepCopy(), metav1.CreateOptions{}))
}

// GetOrCreate reads the object, and creates it if it does not exist.
func (g *GpuAllocationState) GetOrCreate(ctx context.Context) error {
	err := g.Get(ctx)
	if !apierrors.IsNotFound(err) {
		return err
	}
	return g.Create(ctx)
}

// Update sends the held object with this spec, under the held resourceVersion. It does not retry
// after a conflict.
func (g *GpuAllocationState) Update(ctx context.Context, spec *GpuAllocationStateSpec) error {
	object := g.DeepCopy()
	spec.DeepCopyInto(&object.Spec)
	return g.hold(g.client().Update(ctx, object, metav1.UpdateOptions{}))
}

// UpdateStatus is Update with a new status, so edits to the held spec travel with it.
func (g *GpuAllocationState) UpdateStatus(ctx context.Context, status string) error {
	object := g.DeepCopy()
	object.Status = status
	return g.hold(g.client().Update(ctx, object, metav1.UpdateOptions{}))
}

// Delete removes the object in the foreground. One that is already gone is no error.
func (g *GpuAllocationState) Delete(ctx context.Context) error {
	err := g.client().Delete(ctx, g.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// ListNames names every GpuAllocationState of the namespace. The result is never nil.
func (g *GpuAllocationState) ListNames(ctx context.Context) ([]string, error) {
	names := []string{}
	list, err := g.client().List(ctx, metav1.ListOptions{})
	if err != nil {
		return names, err
	}
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names, nil
}

func (g *GpuAllocationState) client() typed.GpuAllocationStateInterface {
	return g.clientset.GpuV1alpha2().GpuAllocationStates(g.Namespace)
}

func (g *GpuAllocationState) hold(reply *v1alpha2.GpuAllocationState, err error) error {
	if err == nil {
		*g.GpuAllocationState = *reply
	}
	return err
}
