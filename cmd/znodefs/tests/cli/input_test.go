package cli

import (
	"os"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func TestBadInputGetsOneClearLine(t *testing.T) {
	c := start(t, peertest.Options{Peers: 2, ZK: true, HTTP: true})
	running := c.Peers[0]
	c.Sh(`mkdir newer foreign full; touch foreign/thesis full/file empty; echo short > short; znodefs secret > other
		echo 'znodefs data directory, format 99' > newer/format`)
	addresses := strings.NewReplacer("$PEER", running.Addr, "$HTTP", running.HTTPAddr, "$FREE", c.NewHost()+":17400")
	for command, cause := range map[string]string{
		`znodefs mont`:                                 `unknown command "mont"`,
		`znodefs mount`:                                "usage: znodefs mount DIR",
		`znodefs mount ''`:                             "missing argument",
		`znodefs serve extra`:                          `unexpected argument "extra"`,
		`znodefs serve --lisen x`:                      "unknown flag: --lisen",
		`znodefs serve --data-dir ''`:                  "--data-dir is empty",
		`znodefs serve --session-timeout 10`:           "missing unit",
		`znodefs serve --session-timeout 1ms`:          "at least 1s",
		`ZNODEFS_OBSERVER=perhaps znodefs serve`:       "ZNODEFS_OBSERVER",
		`znodefs serve --name $'two\nlines'`:           "--name",
		`znodefs serve --join $PEER`:                   "need --listen",
		`znodefs serve --listen $FREE`:                 "needs --secret-file",
		`znodefs serve --secret-file missing`:          "no such file",
		`znodefs serve --secret-file empty`:            "the secret is empty",
		`znodefs serve --secret-file short`:            "too short",
		`znodefs serve --secret-file /dev/zero`:        "larger than",
		`znodefs serve --data-dir $D0`:                 "in use by another peer",
		`znodefs serve --data-dir newer`:               "format 99 is newer",
		`znodefs serve --data-dir foreign`:             "not a znodefs data directory",
		`znodefs serve --zk-tls-key other`:             "TLS needs all of",
		`znodefs mount . --data-dir data`:              "would hide the data directory",
		`znodefs status`:                               "no peer is running",
		`znodefs remove nobody --data-dir $D0`:         `no member is named "nobody"`,
		`znodefs backup empty --data-dir $D0`:          "--force",
		`znodefs backup full --force`:                  "not a regular file",
		`znodefs restore missing`:                      "no such file",
		`znodefs restore other`:                        "cannot use the backup",
		`znodefs recover`:                              "nothing to recover",
		`znodefs recover --data-dir $D0`:               "in use",
		`znodefs import $ZK1 app --data-dir $D0`:       "must start with a slash",
		`znodefs import $ZK1 --digest-file short`:      "--digest-file short",
		`znodefs mount m --daemon --data-dir $D0`:      "in use by another peer",
		`znodefs mount full --daemon`:                  "not empty",
		`znodefs mount empty --daemon`:                 "not a directory",
		`znodefs mount m --daemon --zk-listen $ZK0`:    "address already in use",
		`znodefs mount m --daemon --http-listen $HTTP`: "address already in use",

		`znodefs serve --listen $FREE --secret-file secret`:                      "--join",
		`znodefs serve --listen $PEER --secret-file secret --join $FREE`:         "address already in use",
		`znodefs serve --listen $FREE --secret-file other --join $PEER`:          "secret",
		`znodefs serve --zk-listen $FREE --zk-tls-cert other --zk-tls-key other`: "PEM",
	} {
		t.Run(command, func(t *testing.T) {
			cmd := c.Command("bash", "-c", addresses.Replace(command))
			cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+peertest.TempDir(t))
			refused(t, peertest.Spawn(t, cmd).Wait(), 1, cause)
		})
	}
	equal(t, c.Sh(`ls foreign full`), "foreign:\nthesis\n\nfull:\nfile")
}

func TestPeerOfAnotherClusterIsRefused(t *testing.T) {
	c := start(t, peertest.Options{Peers: 2})
	stranger := c.NewPeer()
	address, join := stranger.Addr, stranger.Join
	stranger.Addr, stranger.Join = "", nil
	stranger.Start()
	stranger.Stop()
	stranger.Addr, stranger.Join = address, join
	result := stranger.Launch().Wait()
	equal(t, result.Code, 1)
	contains(t, result.Stderr, "different cluster")
}

func TestMountWithoutDevFuse(t *testing.T) {
	c := prepare(t, peertest.Options{})
	peertest.NeedRoot(t)
	result := c.Spawn("unshare", "--mount", "sh", "-c", `mount -t tmpfs none /dev && touch /dev/null && znodefs mount m --daemon --data-dir d`).Wait()
	refused(t, result, 1, "/dev/fuse")
}

func TestOptionsComeFromVariablesUnlessGiven(t *testing.T) {
	c := prepare(t, peertest.Options{Env: []string{"ZNODEFS_NAME=variable\r", "ZNODEFS_SESSION_TIMEOUT="}})
	p := c.Peers[0]
	p.Name, p.DataDir = "", c.Dir+strings.Repeat("/a long path", 20)
	p.Start()
	equal(t, p.Status().Name, "variable")
	contains(t, c.Sh(`ZNODEFS_DATA_DIR=$D0 znodefs status`), "variable")
	socket, err := os.Stat(p.DataDir + "/control.sock")
	check(t, err)
	equal(t, socket.Mode().Perm(), 0o600)
	p.Name = "flag"
	p.Restart()
	equal(t, p.Status().Name, "flag")
}

func TestSecretSavedOnWindowsStillFits(t *testing.T) {
	c := prepare(t, peertest.Options{Peers: 2})
	c.Sh(`printf '\xef\xbb\xbf %s \r\n\r\n' "$(cat secret)" > windows`)
	c.Peers[1].SecretFile = c.Dir + "/windows"
	for _, p := range c.Peers {
		p.Start()
	}
	c.Converge()
	equal(t, len(c.Peers[1].Status().Members), 2)
}
