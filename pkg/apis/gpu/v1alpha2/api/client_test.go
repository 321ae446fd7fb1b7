package api_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	"github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/fake"
)

var (
	errServer = errors.New("the server refuses")
	newSpec   = api.GpuAllocationStateSpec{TaintedDevices: api.TaintedDevices{"gpu": {}}}
)

func stored(namespace, name string) *v1alpha2.GpuAllocationState {
	return &v1alpha2.GpuAllocationState{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Status: "stored"}
}

func hold(clientset *fake.Clientset) *api.GpuAllocationState {
	return api.NewGpuAllocationState(&api.GpuAllocationStateConfig{Name: "node", Namespace: "driver"}, clientset)
}

func answering(reply runtime.Object, err error) *fake.Clientset {
	clientset := fake.NewSimpleClientset()
	clientset.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, reply, err })
	return clientset
}

func verbs(clientset *fake.Clientset) (all []string) {
	for _, action := range clientset.Actions() {
		all = append(all, action.GetVerb()+action.GetSubresource())
	}
	return all
}

func TestNewSetsTheIdentityWithoutIO(t *testing.T) {
	clientset, owner := fake.NewSimpleClientset(), metav1.OwnerReference{Kind: "Node", Name: "node"}
	state := api.NewGpuAllocationState(&api.GpuAllocationStateConfig{Name: "node", Namespace: "driver", Owner: &owner}, clientset)
	assert.Equal(t, metav1.ObjectMeta{Name: "node", Namespace: "driver", OwnerReferences: []metav1.OwnerReference{owner}}, state.ObjectMeta)
	assert.Equal(t, map[string]*api.AllocatableGpu{}, state.Available)
	assert.Equal(t, map[string]*api.AllocatableGpu{}, state.Consumed)
	assert.Equal(t, 0, len(hold(clientset).OwnerReferences))
	assert.Equal(t, 0, len(clientset.Actions()))
}

func TestCallsHoldTheReplyOrChangeNothing(t *testing.T) {
	for name, call := range map[string]func(*api.GpuAllocationState, context.Context) error{
		"Get":         (*api.GpuAllocationState).Get,
		"Create":      (*api.GpuAllocationState).Create,
		"GetOrCreate": (*api.GpuAllocationState).GetOrCreate,
		"Update":      func(state *api.GpuAllocationState, ctx context.Context) error { return state.Update(ctx, &newSpec) },
		"UpdateStatus": func(state *api.GpuAllocationState, ctx context.Context) error {
			return state.UpdateStatus(ctx, "Ready")
		},
	} {
		t.Run(name+" overwrites the object in place", func(t *testing.T) {
			reply := stored("driver", "node")
			reply.Spec.AllocatableDevices = map[string]api.AllocatableGpu{"gpu": {Type: "gpu"}}
			state := hold(answering(reply, nil))
			object := state.GpuAllocationState
			assert.NoError(t, call(state, t.Context()))
			assert.Equal(t, reply, object)
			assert.Equal(t, 0, len(state.Available)+len(state.Consumed))
		})
		t.Run(name+" returns a conflict as it is, after one request", func(t *testing.T) {
			conflict := apierrors.NewConflict(v1alpha2.Resource("gpuallocationstates"), "node", errServer)
			clientset := answering(stored("driver", "node"), conflict)
			state := hold(clientset)
			before := state.DeepCopy()
			assert.Equal(t, true, call(state, t.Context()) == error(conflict)) //nolint:errorlint // It must not be wrapped.
			assert.Equal(t, before, state.GpuAllocationState)
			assert.Equal(t, 1, len(clientset.Actions()))
		})
	}
}

func TestGetOrCreateCreatesOnlyWhatIsMissing(t *testing.T) {
	clientset := fake.NewSimpleClientset()
	assert.NoError(t, hold(clientset).GetOrCreate(t.Context()))
	assert.NoError(t, hold(clientset).GetOrCreate(t.Context()))
	assert.Equal(t, []string{"get", "create", "get"}, verbs(clientset))
}

func TestUpdatesSendTheWholeHeldObject(t *testing.T) {
	want := stored("driver", "node")
	want.ResourceVersion, want.Spec = "7", newSpec
	sent := func(update func(*api.GpuAllocationState) error) runtime.Object {
		clientset := answering(stored("driver", "node"), nil)
		state := hold(clientset)
		state.ResourceVersion, state.Status = "7", "stored"
		assert.NoError(t, update(state))
		assert.Equal(t, []string{"update"}, verbs(clientset))
		return clientset.Actions()[0].(clienttesting.UpdateAction).GetObject()
	}
	assert.Equal[runtime.Object](t, want, sent(func(state *api.GpuAllocationState) error { return state.Update(t.Context(), &newSpec) }))
	want.Status = "unchecked"
	assert.Equal[runtime.Object](t, want, sent(func(state *api.GpuAllocationState) error {
		state.Spec = newSpec
		return state.UpdateStatus(t.Context(), "unchecked")
	}))
}

func TestDeleteIsInTheForegroundAndForgivesOnlyNotFound(t *testing.T) {
	clientset := fake.NewSimpleClientset(stored("driver", "node"))
	assert.NoError(t, hold(clientset).Delete(t.Context()))
	assert.Equal(t, new(metav1.DeletePropagationForeground), clientset.Actions()[0].(clienttesting.DeleteAction).GetDeleteOptions().PropagationPolicy)
	assert.Equal(t, true, apierrors.IsNotFound(hold(clientset).Get(t.Context())))
	assert.NoError(t, hold(clientset).Delete(t.Context()))
	assert.Equal(t, true, errors.Is(hold(answering(nil, errServer)).Delete(t.Context()), errServer))
}

func TestListNamesKeepsToItsNamespaceAndIsNeverNil(t *testing.T) {
	listed, err := hold(fake.NewSimpleClientset(stored("driver", "a"), stored("driver", "b"), stored("other", "c"))).ListNames(t.Context())
	assert.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, slices.Sorted(slices.Values(listed)))
	listed, err = hold(answering(nil, errServer)).ListNames(t.Context())
	assert.Equal(t, true, errors.Is(err, errServer))
	assert.Equal(t, []string{}, listed)
}
