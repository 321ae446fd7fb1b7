package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Trim has an informer keep only a part of each object.
func Trim[T cache.Object](informer cache.TypedSharedIndexInformer[T], keep func(T) T) error {
	return informer.SetTransform(func(object any) (any, error) {
		if typed, ok := object.(T); ok {
			return keep(typed), nil
		}
		return object, nil
	})
}

// Identity returns the least metadata that a cache needs.
func Identity(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}
