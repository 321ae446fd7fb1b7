package reconciler

import (
	"context"

	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// ByNode is the index of claims and pods by their node.
const ByNode = "node"

// Watch reconciles the requests of each object that comes or goes, and of both sides of an update that matters.
// By default, all do.
func Watch[T cache.Object](informer cache.TypedSharedIndexInformer[T], requests func(T) []reconcile.Request, matters ...func(before, after T) bool) source.Source {
	watch := &source.TypedInformer[T, reconcile.Request]{
		Informer: informer, Handler: handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, object T) []reconcile.Request { return requests(object) }),
	}
	for _, matter := range matters {
		watch.Predicates = append(watch.Predicates, predicate.TypedFuncs[T]{UpdateFunc: func(e event.TypedUpdateEvent[T]) bool { return matter(e.ObjectOld, e.ObjectNew) }})
	}
	return watch
}

// WatchByName reconciles the name of each object that changes.
func WatchByName[T cache.Object](informer cache.TypedSharedIndexInformer[T]) source.Source {
	return &source.Informer{Informer: informer, Handler: &handler.EnqueueRequestForObject{}}
}

// Request names what to reconcile.
func Request(namespace, name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}
}

// Requests names each object.
func Requests[T client.Object](objects []T) (requests []reconcile.Request) {
	for _, object := range objects {
		requests = append(requests, Request(object.GetNamespace(), object.GetName()))
	}
	return requests
}
