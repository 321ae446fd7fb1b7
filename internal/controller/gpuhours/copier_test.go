package gpuhours

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corefake "k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	gpufake "github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/fake"
)

func monthOfML(month string) *v1alpha2.ClusterGpuReport {
	return &v1alpha2.ClusterGpuReport{
		ObjectMeta: metav1.ObjectMeta{Name: month + "-01", Labels: map[string]string{v1alpha2.MonthLabel: month}},
		Day:        v1alpha2.GpuDay{GpuTotals: v1alpha2.GpuTotals{Namespaces: []v1alpha2.NamespaceTime{{Namespace: "ml", UID: "first"}}}},
	}
}

func TestAStaleCacheGivesNoHoursToANamespacesSuccessor(t *testing.T) {
	cached := metav1.ObjectMeta{Name: "ml", UID: "first"}
	for sentence, c := range map[string]struct {
		live       metav1.ObjectMeta
		wantCopies int
	}{
		"it is the same":   {cached, 1},
		"it is made again": {metav1.ObjectMeta{Name: "ml", UID: "second"}, 0},
		"it is ending":     {metav1.ObjectMeta{Name: "ml", UID: "first", DeletionTimestamp: &metav1.Time{}}, 0},
		"it is gone":       {metav1.ObjectMeta{Name: "another"}, 0},
	} {
		t.Run(sentence, func(t *testing.T) {
			namespaces, gpu := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), gpufake.NewSimpleClientset(monthOfML("2026-03"))
			assert.NoError(t, namespaces.Add(&corev1.Namespace{ObjectMeta: cached}))
			copier := copier{
				clients: kube.Clients{Core: corefake.NewClientset(&corev1.Namespace{ObjectMeta: c.live}), GPU: gpu}, namespaces: corelisters.NewNamespaceLister(namespaces),
			}
			assert.NoError(t, copier.pass(t.Context(), time.Date(2026, 3, 1, 1, 0, 0, 0, time.UTC)))
			copies, err := gpu.GpuV1alpha2().GpuReports("ml").List(t.Context(), metav1.ListOptions{})
			assert.NoError(t, err)
			assert.Equal(t, c.wantCopies, len(copies.Items))
		})
	}
}

func TestAClockThatIsYearsAheadDeletesOneMonth(t *testing.T) {
	gpu := gpufake.NewSimpleClientset(monthOfML("2026-03"))
	c := copier{clients: kube.Clients{GPU: gpu}, namespaces: corelisters.NewNamespaceLister(cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil))}
	for hour := range 3 {
		assert.NoError(t, c.pass(t.Context(), time.Date(2036, 3, 1, hour, 0, 0, 0, time.UTC)))
	}
	var deleted []string
	for _, action := range gpu.Actions() {
		if deletion, ok := action.(clienttesting.DeleteCollectionActionImpl); ok {
			deleted = append(deleted, deletion.ListRestrictions.Labels.String())
		}
	}
	assert.Equal(t, []string{v1alpha2.MonthLabel + "=2026-03"}, deleted)
}

func TestAMonthsLastMinutesAreCopiedThoughTheyAreSavedLate(t *testing.T) {
	namespace, namespaces := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ml", UID: "first"}}, cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	assert.NoError(t, namespaces.Add(namespace))
	midnight, day := time.Date(2026, 4, 1, 0, 0, 0, 0, time.UTC), monthOfML("2026-03")
	day.Day.Until = metav1.NewTime(midnight.Add(-3 * time.Minute))
	gpu := gpufake.NewSimpleClientset(day)
	// The fake heeds no field selector.
	gpu.PrependReactor("list", "gpureports", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.(clienttesting.ListAction).GetListRestrictions().Fields.String() != "metadata.name=2026-03", &v1alpha2.GpuReportList{}, nil
	})
	c := copier{clients: kube.Clients{Core: corefake.NewClientset(namespace), GPU: gpu}, namespaces: corelisters.NewNamespaceLister(namespaces)}
	assert.NoError(t, c.pass(t.Context(), midnight.Add(2*time.Minute)))

	day.Day.Until = metav1.NewTime(midnight)
	_, err := gpu.GpuV1alpha2().ClusterGpuReports().Update(t.Context(), day, metav1.UpdateOptions{})
	assert.NoError(t, errors.Join(err, c.pass(t.Context(), midnight.Add(7*time.Minute))))
	report, err := gpu.GpuV1alpha2().GpuReports("ml").Get(t.Context(), "2026-03", metav1.GetOptions{})
	assert.NoError(t, err)
	assert.Equal(t, midnight, report.Days[0].Until.Time)
}
