package faults

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"znodefs/cmd/znodefs/peertest"
)

// A namespace is a path to a network namespace. It has no name, so it cannot
// outlive the test's process.
type namespace string

func newNamespace(t *testing.T) namespace {
	var file *os.File
	must(t, onSpareThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			file, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	}))
	t.Cleanup(func() { file.Close() })
	return namespace(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()))
}

// onSpareThread runs work on a thread that nothing else uses afterwards.
func onSpareThread(work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- work()
	}()
	return <-result
}

func (ns namespace) enter(argv ...string) []string {
	return append([]string{"nsenter", "--net=" + string(ns)}, argv...)
}

func (ns namespace) feed(t *testing.T, input string, argv ...string) {
	t.Helper()
	argv = ns.enter(argv...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s\n%s", argv, err, input, output)
	}
}

func (ns namespace) ip(t *testing.T, commands ...string) {
	t.Helper()
	ns.feed(t, strings.Join(commands, "\n")+"\n", "ip", "-batch", "-")
}

// A network is a namespace for each peer, on a bridge in one more. The clients
// run there, so they still reach a peer that is cut off from the others.
type network struct {
	t   *testing.T
	hub namespace
	// delay is how long a packet takes from peer to peer.
	delay time.Duration
}

func newNetwork(t *testing.T, delay time.Duration) *network {
	peertest.NeedRoot(t)
	peertest.Need(t, "ip", "nft", "nsenter")
	n := &network{t: t, hub: newNamespace(t), delay: delay}
	n.hub.ip(t, "link add hub address 02:00:00:00:00:01 type bridge", "address add 10.0.255.1/16 dev hub", "link set hub up")
	return n
}

// hostAddress is one of the two addresses of each host.
func hostAddress(host, which int) string { return fmt.Sprintf("10.0.%d.%d", which, host+1) }

// addHost gives the bridge a port that is named after the peer.
func (n *network) addHost(host int, name string) namespace {
	ns := newNamespace(n.t)
	if n.delay == 0 {
		n.hub.ip(n.t, fmt.Sprintf("link add %s type veth peer name eth0 netns %s", name, ns))
	} else {
		inner, outer := ns.tap(n.t, "eth0"), n.hub.tap(n.t, name)
		go relay(inner, outer, n.delay/2)
		go relay(outer, inner, n.delay/2)
	}
	n.hub.ip(n.t, "link set "+name+" master hub up")
	ns.ip(n.t, "link set lo up", "link set eth0 up",
		"address add "+hostAddress(host, 0)+"/16 dev eth0", "address add "+hostAddress(host, 1)+"/16 dev eth0")
	return ns
}

// drop discards the packets between peers that match one of the rules, and no others.
func (n *network) drop(rules ...string) {
	script := "flush ruleset\ntable bridge faults {\nchain forward {\ntype filter hook forward priority 0\n"
	for _, rule := range rules {
		script += "ether type ip " + rule + " drop\n"
	}
	n.hub.feed(n.t, script+"}\n}\n", "nft", "-f", "-")
}

func (ns namespace) tap(t *testing.T, name string) (tap *os.File) {
	peertest.Need(t, "/dev/net/tun")
	must(t, onSpareThread(func() error {
		file, err := os.Open(string(ns))
		if err != nil {
			return err
		}
		defer file.Close()
		if err := unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		request, _ := unix.NewIfreq(name)
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
		tap = os.NewFile(uintptr(fd), name)
		return err
	}))
	t.Cleanup(func() { tap.Close() })
	return tap
}

// relay stands in for netem, which not every kernel has.
func relay(from, to *os.File, delay time.Duration) {
	type frame struct {
		data []byte
		due  time.Time
	}
	underWay := make(chan frame, 4096)
	defer close(underWay)
	go func() {
		for f := range underWay {
			time.Sleep(time.Until(f.due))
			_, _ = to.Write(f.data) // a link may lose frames
		}
	}()
	for {
		data := make([]byte, 2048)
		size, err := from.Read(data)
		if err != nil {
			return
		}
		underWay <- frame{data[:size], time.Now().Add(delay)}
	}
}
