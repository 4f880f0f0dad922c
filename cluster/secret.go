package cluster

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
)

const minSecretBytes = 16

// NewSecret returns a random secret, as one line of text without its newline.
func NewSecret() string {
	var secret [32]byte
	rand.Read(secret[:])
	return hex.EncodeToString(secret[:])
}

// ParseSecret returns the secret that a file holds.
func ParseSecret(file []byte) ([]byte, error) {
	if bytes.HasPrefix(file, []byte("\xff\xfe")) || bytes.HasPrefix(file, []byte("\xfe\xff")) {
		return nil, errors.New("the secret is in UTF-16: save it as UTF-8")
	}
	secret := bytes.TrimSpace(bytes.TrimPrefix(file, []byte("\ufeff")))
	if len(secret) == 0 {
		return nil, errors.New("the secret is empty: make one with `znodefs secret`")
	}
	if len(secret) < minSecretBytes {
		return nil, fmt.Errorf("the secret is too short (%d bytes, at least %d needed): make one with `znodefs secret`", len(secret), minSecretBytes)
	}
	return secret, nil
}
