package migrate

import (
	"strings"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// warnIfUnserved is for objects that are not converted. Kubernetes serves no alpha or beta API by default.
func (m *migration) warnIfUnserved(o *object) {
	group, version, _ := strings.Cut(o.version, "/")
	isEarly := strings.Contains(version, "alpha") || strings.Contains(version, "beta")
	switch {
	case o.version == "" || o.kind == "":
		m.warn(o, nil, "it lacks apiVersion or kind, so kubectl apply will refuse it")
	case group == v1alpha2.GroupName && o.version != parametersVersion:
		m.warn(o, nil, "left as it is: this driver serves only %s; change it to that and migrate again", parametersVersion)
	case group == v1alpha2.GroupName && o.kind == "GpuAllocationState":
		m.warn(o, nil, "left as it is: each node's plugin writes its own, so remove it")
	case !isEarly:
	case group == "resource.k8s.io":
		m.warnOfResourceKind(o, version)
	case scheme.Scheme.IsGroupRegistered(group), group == "apiextensions.k8s.io", group == "apiregistration.k8s.io":
		m.warn(o, nil, "Kubernetes does not serve %s by default, or at all; change it to a current version", o.version)
	}
}

func (m *migration) warnOfResourceKind(o *object, version string) {
	switch {
	case o.kind == "ResourceSlice", o.kind == "PodSchedulingContext", o.kind == "PodScheduling":
		m.warn(o, nil, "left as it is: Kubernetes does not serve %s by default, or at all; a driver or the scheduler made this object, so remove it", o.version)
	case o.kind == "DeviceTaintRule":
		m.warn(o, nil, "left as it is: Kubernetes does not serve %s by default; from 1.37 it has this kind in %s, which selects by driver, pool and device only", o.version, currentVersion)
	case version == "v1alpha1":
		m.warn(o, nil, "left as it is: Kubernetes no longer serves %s; change it to %s and migrate again", o.version, classicVersion)
	default:
		m.warn(o, nil, "left as it is: Kubernetes does not serve %s by default, or at all, and migrate knows no such kind in it", o.version)
	}
}
