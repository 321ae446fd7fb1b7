package main

import (
	"errors"
	"net"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/test/controlplane/pki"
)

type node struct {
	name string
	ip   net.IP
}

func parseNode(value string) (node, error) {
	name, address, _ := strings.Cut(value, "=")
	ip := net.ParseIP(address)
	if name == "" || ip == nil {
		return node{}, errors.New("want NAME=ADDRESS")
	}
	return node{name: name, ip: ip}, nil
}

// writeCredentials gives each component the user that Kubernetes' built-in roles expect.
func writeCredentials(dir, hostURL string, nodes []node) error {
	authority, err := pki.New(dir)
	if err != nil {
		return err
	}
	keyPairs := map[string]pki.Identity{
		"apiserver": {
			User:     "kube-apiserver",
			IPs:      []net.IP{net.ParseIP(apiServerIP), net.IPv4(127, 0, 0, 1)},
			DNSNames: []string{"kubernetes.default.svc"},
		},
		"kubelet-client": pki.Admin(),
	}
	kubeconfigs := map[string]pki.Identity{
		"kube-controller-manager": {User: "system:kube-controller-manager"},
		"kube-scheduler":          {User: "system:kube-scheduler"},
	}
	for _, n := range nodes {
		kubelet := pki.Identity{User: "system:node:" + n.name, Groups: []string{"system:nodes"}, IPs: []net.IP{n.ip}}
		keyPairs[n.name], kubeconfigs[n.name] = kubelet, kubelet
	}

	for name, id := range keyPairs {
		if err := authority.WriteKeyPair(name, id); err != nil {
			return err
		}
	}
	for name, id := range kubeconfigs {
		if err := authority.WriteKubeconfig(name, "https://"+apiServerIP, id); err != nil {
			return err
		}
	}
	return authority.WriteKubeconfig("admin", hostURL, pki.Admin())
}
