package limits

import (
	"errors"
	"testing"

	"github.com/containerd/nri/pkg/api"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

func TestAContainerThatStopsBeforeItsStartIsToldDoesNotRun(t *testing.T) {
	known, short := newContainers(), &api.Container{Id: "init"}
	_, err := known.StopContainer(t.Context(), nil, short)
	assert.NoError(t, errors.Join(err, known.PostStartContainer(t.Context(), nil, short), known.PostStartContainer(t.Context(), nil, &api.Container{Id: "main"})))
	running, _ := known.byID.Watch()
	assert.Equal(t, 1, len(running))
	assert.Equal(t, "main", running["main"].id)

	assert.NoError(t, known.RemoveContainer(t.Context(), nil, short))
	assert.Equal(t, 0, len(known.stopped))
}
