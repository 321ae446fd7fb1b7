// Package pki writes the keys, certificates and kubeconfigs of a throwaway cluster.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Identity is a Kubernetes user, and for a server also the addresses at which it answers.
type Identity struct {
	User     string
	Groups   []string
	IPs      []net.IP
	DNSNames []string
}

// Admin returns an identity that may do anything.
func Admin() Identity {
	return Identity{User: "admin", Groups: []string{"system:masters"}}
}

// Authority is a certificate authority that writes what it issues into one directory.
type Authority struct {
	dir     string
	key     *ecdsa.PrivateKey
	cert    *x509.Certificate
	certPEM []byte
}

// New creates an authority. It writes its certificate to ca.crt in dir, and a key for signing
// service account tokens to service-account.key. The authority's own key is never saved.
func New(dir string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate CA key: %w", err)
	}
	// Backdated, so that a small step of the clock does not invalidate it.
	caCert, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "local-ca", NotBefore: time.Now().Add(-time.Hour)}, key)
	if err != nil {
		return nil, fmt.Errorf("sign CA certificate: %w", err)
	}
	certPEM, err := cert.EncodeCertificates(caCert)
	if err != nil {
		return nil, fmt.Errorf("encode CA certificate: %w", err)
	}
	if err := cert.WriteCert(filepath.Join(dir, "ca.crt"), certPEM); err != nil {
		return nil, fmt.Errorf("write CA certificate: %w", err)
	}
	if _, _, err := keyutil.LoadOrGenerateKeyFile(filepath.Join(dir, "service-account.key")); err != nil {
		return nil, fmt.Errorf("create service account key: %w", err)
	}
	return &Authority{dir: dir, key: key, cert: caCert, certPEM: certPEM}, nil
}

// WriteKeyPair issues a certificate for id and writes it to name.crt and name.key.
func (a *Authority) WriteKeyPair(name string, id Identity) error {
	certPEM, keyPEM, err := a.issue(id)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(a.dir, name+".crt"), certPEM, 0o600); err != nil {
		return fmt.Errorf("write certificate: %w", err)
	}
	if err := os.WriteFile(filepath.Join(a.dir, name+".key"), keyPEM, 0o600); err != nil {
		return fmt.Errorf("write key: %w", err)
	}
	return nil
}

// WriteKubeconfig writes name.kubeconfig, a self-contained file with which id reaches server.
func (a *Authority) WriteKubeconfig(name, server string, id Identity) error {
	certPEM, keyPEM, err := a.issue(id)
	if err != nil {
		return err
	}
	const entry = "local"
	config := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{entry: {Server: server, CertificateAuthorityData: a.certPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{entry: {ClientCertificateData: certPEM, ClientKeyData: keyPEM}},
		Contexts:       map[string]*clientcmdapi.Context{entry: {Cluster: entry, AuthInfo: entry}},
		CurrentContext: entry,
	}
	if err := clientcmd.WriteToFile(config, filepath.Join(a.dir, name+".kubeconfig")); err != nil {
		return fmt.Errorf("write kubeconfig of %s: %w", id.User, err)
	}
	return nil
}

func (a *Authority) issue(id Identity) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("generate key of %s: %w", id.User, err)
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.User, Organization: id.Groups},
		IPAddresses: id.IPs,
		DNSNames:    id.DNSNames,
		NotBefore:   a.cert.NotBefore,
		NotAfter:    a.cert.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, nil, fmt.Errorf("sign certificate of %s: %w", id.User, err)
	}
	if certPEM, err = cert.EncodeCertificates(&x509.Certificate{Raw: der}); err != nil {
		return nil, nil, fmt.Errorf("encode certificate of %s: %w", id.User, err)
	}
	if keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key); err != nil {
		return nil, nil, fmt.Errorf("encode key of %s: %w", id.User, err)
	}
	return certPEM, keyPEM, nil
}
