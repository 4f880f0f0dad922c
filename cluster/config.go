package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxNameBytes           = 128
	defaultCheckpointBytes = 8 << 20
	checkpointBytesEnv     = "ZNODEFS_CHECKPOINT_BYTES"
)

// Config describes one peer.
type Config struct {
	// Name is unique in the cluster. If empty it is the stored one, or else a new default.
	Name string
	// Listen is the HOST:PORT for peers, TCP and UDP. If empty, nothing listens.
	Listen string
	// Advertise is where other peers reach Listen, if that does not say.
	Advertise string
	// Join lists the founders, or members of a running cluster.
	Join   []string
	Secret []byte
	// Observer keeps this peer from ever voting.
	Observer bool
	Logger   *slog.Logger
}

var errNobodyToJoin = errors.New("an empty peer with --listen must name another peer in --join: " +
	"list all the founders on each of them, or run this peer once without --listen and then restart it with --listen to grow it")

// normalized checks the configuration, and completes its addresses.
func (c Config) normalized() (Config, error) {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if len(c.Name) > maxNameBytes || !utf8.ValidString(c.Name) || strings.ContainsFunc(c.Name, unfitForName) {
		return c, fmt.Errorf("--name %q: a name is up to %d bytes of printable text without spaces", c.Name, maxNameBytes)
	}
	if c.Listen == "" {
		if len(c.Join) > 0 || c.Advertise != "" || c.Observer {
			return c, errors.New("--join, --advertise and --observer need --listen")
		}
		return c, nil
	}
	if len(c.Secret) == 0 {
		return c, errors.New("--listen needs --secret-file: make a secret with `znodefs secret`")
	}
	_, port, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return c, fmt.Errorf("--listen %q: want HOST:PORT or :PORT", c.Listen)
	}
	if c.Advertise != "" {
		if c.Advertise, err = peerAddress(c.Advertise, port); err != nil {
			return c, fmt.Errorf("--advertise %w", err)
		}
	}
	listed := strings.FieldsFunc(strings.Join(c.Join, ","), func(r rune) bool { return r == ',' || unfitForName(r) })
	for i := range listed {
		if listed[i], err = peerAddress(listed[i], port); err != nil {
			return c, fmt.Errorf("--join %w", err)
		}
	}
	slices.Sort(listed)
	c.Join = slices.Compact(listed)
	return c, nil
}

func unfitForName(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }

// peerAddress completes HOST or HOST:PORT.
func peerAddress(address, defaultPort string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), defaultPort
	}
	number, err := strconv.ParseUint(port, 10, 16)
	ip := net.ParseIP(host)
	if err != nil || number == 0 || host == "" || ip.IsUnspecified() || (ip == nil && strings.ContainsAny(host, ":/ ")) {
		return "", fmt.Errorf("%q: want a HOST:PORT that other peers can reach", address)
	}
	return net.JoinHostPort(host, port), nil
}

// advertised returns where other peers reach a listener.
func (c Config) advertised(bound *net.TCPAddr) (string, error) {
	if c.Advertise != "" {
		return c.Advertise, nil
	}
	if !bound.IP.IsUnspecified() {
		return bound.String(), nil
	}
	ip := c.ownIP()
	if ip == nil {
		return "", errors.New("cannot tell at which address other peers reach this host: set --advertise")
	}
	return net.JoinHostPort(ip.String(), strconv.Itoa(bound.Port)), nil
}

// ownIP prefers the interface that leads to the listed peers.
func (c Config) ownIP() (ip net.IP) {
	for _, peer := range c.Join {
		if route, err := net.DialTimeout("udp", peer, requestTimeout); err == nil { // sends nothing
			ip = route.LocalAddr().(*net.UDPAddr).IP
			route.Close()
			if !ip.IsLoopback() {
				break
			}
		}
	}
	if ip != nil {
		return ip
	}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			return network.IP
		}
	}
	return nil
}

// checkpointBytes is how much log may pile up between checkpoints.
func checkpointBytes() (int, error) {
	text := os.Getenv(checkpointBytesEnv)
	if text == "" {
		return defaultCheckpointBytes, nil
	}
	size, err := strconv.Atoi(text)
	if err != nil || size <= 0 {
		return 0, fmt.Errorf("%s=%q: want a positive number of bytes", checkpointBytesEnv, text)
	}
	return size, nil
}
