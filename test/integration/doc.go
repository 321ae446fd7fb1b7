// Package integration tests the controller, the plugin and the chart on a real control plane. The
// tests stand in for the kubelet, and the kernel is simulated. Run them with make test-integration.
package integration
