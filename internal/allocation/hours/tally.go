// Package hours accounts for the time of GPUs. It does no I/O.
//
// A Sampler says who has the GPUs now, a Meter multiplies that by time and adds it to the stored days, a Month
// gives each namespace its own part of those, and Summarize makes a report of them.
package hours

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// These keep a day well below the size that etcd takes. What is past them is counted under Others.
const (
	maxModels      = 32
	maxTenancies   = 2000
	maxModelLength = 48
)

// Others stands for the models or namespaces that a day had no room for.
const Others = "(others)"

func plus(a v1alpha2.GpuTime, factor int64, b v1alpha2.GpuTime) v1alpha2.GpuTime {
	return v1alpha2.GpuTime{MillicoreSeconds: a.MillicoreSeconds + factor*b.MillicoreSeconds, MiBSeconds: a.MiBSeconds + factor*b.MiBSeconds}
}

// AddModel adds a multiple of a model's time to a sum.
func AddModel(sum *v1alpha2.ModelTime, factor int64, m v1alpha2.ModelTime) {
	sum.Hardware, sum.Idle, sum.Unavailable = plus(sum.Hardware, factor, m.Hardware), plus(sum.Idle, factor, m.Idle), plus(sum.Unavailable, factor, m.Unavailable)
}

// AddNamespace adds a multiple of a namespace's time to a sum.
func AddNamespace(sum *v1alpha2.NamespaceTime, factor int64, n v1alpha2.NamespaceTime) {
	sum.Booked, sum.Measured, sum.Used = plus(sum.Booked, factor, n.Booked), plus(sum.Measured, factor, n.Measured), plus(sum.Used, factor, n.Used)
}

// tenancy is one namespace's use of one model.
type tenancy struct {
	namespace string
	uid       types.UID
	model     string
}

// tally adds up totals, in bounded space.
type tally struct {
	models    map[string]*v1alpha2.ModelTime
	tenancies map[tenancy]*v1alpha2.NamespaceTime
}

func newTally() tally {
	return tally{map[string]*v1alpha2.ModelTime{}, map[tenancy]*v1alpha2.NamespaceTime{}}
}

func (t tally) model(name string) *v1alpha2.ModelTime {
	if t.models[name] == nil && len(t.models) >= maxModels {
		name = Others
	}
	if t.models[name] == nil {
		t.models[name] = &v1alpha2.ModelTime{Model: name}
	}
	return t.models[name]
}

func (t tally) tenancy(key tenancy) *v1alpha2.NamespaceTime {
	key.model = t.model(key.model).Model
	if t.tenancies[key] == nil && len(t.tenancies) >= maxTenancies {
		key = tenancy{model: key.model}
	}
	if t.tenancies[key] == nil {
		t.tenancies[key] = &v1alpha2.NamespaceTime{Namespace: key.namespace, UID: key.uid, Model: key.model}
	}
	return t.tenancies[key]
}

func (t tally) add(factor int64, totals v1alpha2.GpuTotals) {
	for _, m := range totals.Models {
		AddModel(t.model(m.Model), factor, m)
	}
	for _, n := range totals.Namespaces {
		AddNamespace(t.tenancy(tenancy{n.Namespace, n.UID, n.Model}), factor, n)
	}
}

// totals puts Others last, so that adding them to a new tally gives each name its place again.
func (t tally) totals() (totals v1alpha2.GpuTotals) {
	for _, m := range t.models {
		totals.Models = append(totals.Models, *m)
	}
	for _, n := range t.tenancies {
		totals.Namespaces = append(totals.Namespaces, *n)
	}
	slices.SortFunc(totals.Models, func(a, b v1alpha2.ModelTime) int { return compareNames(a.Model, b.Model) })
	slices.SortFunc(totals.Namespaces, func(a, b v1alpha2.NamespaceTime) int {
		return cmp.Or(compareNames(cmp.Or(a.Namespace, Others), cmp.Or(b.Namespace, Others)), cmp.Compare(a.UID, b.UID), compareNames(a.Model, b.Model))
	})
	return totals
}

func compareNames(a, b string) int {
	switch {
	case a == b:
		return 0
	case a == Others:
		return 1
	case b == Others:
		return -1
	}
	return cmp.Compare(a, b)
}

// modelName keeps what a node calls its GPU to a short text that JSON need not escape.
func modelName(product string) string {
	name := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`"\<>&`, r) {
			return '?'
		}
		return r
	}, product)
	return cmp.Or(name[:min(len(name), maxModelLength)], Others)
}
