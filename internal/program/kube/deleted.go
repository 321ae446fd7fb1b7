package kube

import "k8s.io/client-go/tools/cache"

// IfKnown handles a deletion with the object's last state, if the informer has one.
func IfKnown[T cache.Object](gone func(T)) func(cache.DeletedObject[T]) {
	return func(deleted cache.DeletedObject[T]) {
		if none := *new(T); deleted.OptionalObj != none {
			gone(deleted.OptionalObj)
		}
	}
}
