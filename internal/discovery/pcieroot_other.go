//go:build !linux

package discovery

import "io/fs"

// pcieRoot lets kubectl-gpu, which needs only this package's types, build for other systems.
func pcieRoot(fs.ReadLinkFS, string) string { return "" }
