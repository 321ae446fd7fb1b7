// Package certs keeps a server's self-signed certificates, and renews them with no gap in trust.
//
// A successor is issued halfway through a certificate's life, and is served only once clients have long
// had it. Every replica can so tell from the stored set and the time alone which one to serve.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	lifetime = 360 * 24 * time.Hour
	// backdating allows for a client whose clock is behind.
	backdating = 24 * time.Hour
	// notice is how long a successor is trusted before it is served.
	notice = 7 * 24 * time.Hour
)

// Stored holds, by name, each certificate with its key in PEM: the data of a Secret.
type Stored map[string][]byte

type entry struct {
	name string
	tls.Certificate
}

// valid leaves out what is damaged, expired or for another host. The oldest comes first.
func (s Stored) valid(host string, now time.Time) (entries []entry) {
	for name, data := range s {
		pair, err := tls.X509KeyPair(data, data)
		if err == nil && pair.Leaf.VerifyHostname(host) == nil && now.After(pair.Leaf.NotBefore) && now.Before(pair.Leaf.NotAfter) {
			entries = append(entries, entry{name, pair})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.Leaf.NotBefore.Compare(b.Leaf.NotBefore) })
	return entries
}

// Renew returns the set as it should be now, and the certificates for clients to trust, in PEM.
func (s Stored) Renew(host string, now time.Time) (next Stored, bundle []byte, err error) {
	entries := s.valid(host, now)
	next = Stored{}
	for _, e := range entries {
		next[e.name] = s[e.name]
	}
	if len(entries) == 0 || entries[len(entries)-1].Leaf.NotAfter.Sub(now) < lifetime/2 {
		if next[now.UTC().Format("20060102-150405.pem")], err = issue(host, now); err != nil {
			return nil, nil, fmt.Errorf("issue a certificate: %w", err)
		}
	}
	for _, e := range next.valid(host, now) {
		bundle = append(bundle, encode(e.Leaf.Raw)...)
	}
	return next, bundle, nil
}

// Serving returns the certificate to present.
func (s Stored) Serving(host string, now time.Time) (*tls.Certificate, error) {
	entries := s.valid(host, now)
	if len(entries) == 0 {
		return nil, errors.New("no valid certificate has been issued yet")
	}
	for _, e := range slices.Backward(entries) {
		if now.Sub(e.Leaf.NotBefore) >= backdating+notice {
			return &e.Certificate, nil
		}
	}
	return &entries[0].Certificate, nil
}

func issue(host string, now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "intel-gpu-dra"}, NotBefore: now.Add(-backdating), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return append(encode(der), keyPEM...), err
}

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}
