package cdi

import (
	"errors"
	"os"
)

// CheckArrival opens the render node that a container's environment names, and returns its path.
func CheckArrival(getenv func(string) string) (string, error) {
	node := getenv(envPrefix + "RENDER_NODE")
	if node == "" {
		return "", errors.New("no GPU has reached this container; see whether CDI is switched on in the container runtime")
	}
	file, err := os.OpenFile(node, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	return node, file.Close()
}
