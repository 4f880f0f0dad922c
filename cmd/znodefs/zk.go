package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"znodefs/session/zkwire"
)

// zkOptions describe the port for ZooKeeper's clients.
type zkOptions struct {
	listen, cert, key, clientCA string
}

func (o zkOptions) config() (zkwire.Config, error) {
	config := zkwire.Config{Listen: o.listen, Version: version()}
	if o.cert == "" && o.key == "" && o.clientCA == "" {
		return config, nil
	}
	if o.listen == "" || o.cert == "" || o.key == "" {
		return config, errors.New("TLS needs all of --zk-listen, --zk-tls-cert and --zk-tls-key")
	}
	certificate, err := tls.LoadX509KeyPair(o.cert, o.key)
	if err != nil {
		return config, fmt.Errorf("--zk-tls-cert and --zk-tls-key: %w", err)
	}
	config.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	if o.clientCA == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(o.clientCA)
	if err != nil {
		return config, fmt.Errorf("--zk-tls-client-ca: %w", err)
	}
	config.TLS.ClientAuth, config.TLS.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.TLS.ClientCAs.AppendCertsFromPEM(authorities) {
		return config, fmt.Errorf("--zk-tls-client-ca %s: it holds no PEM certificate", o.clientCA)
	}
	return config, nil
}
