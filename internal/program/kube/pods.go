package kube

import (
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
)

// PodsOf returns the pods that a claim is reserved for.
func PodsOf(claim *resourceapi.ResourceClaim) []corev1.ObjectReference {
	var pods []corev1.ObjectReference
	for _, consumer := range claim.Status.ReservedFor {
		if consumer.APIGroup == "" && consumer.Resource == "pods" {
			pods = append(pods, corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: claim.Namespace, Name: consumer.Name, UID: consumer.UID})
		}
	}
	return pods
}
