package cli

import (
	"fmt"
	"io"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

func TestLockedCommandHasTheTerminal(t *testing.T) {
	c := start(t, peertest.Options{Mount: true})
	peertest.Need(t, "script")
	c.Sh(`echo 'echo "asking $1"; read -r line; echo "got $line"' > ask`)
	cmd := c.Command("script", "-qfec", "bash --norc -i", "/dev/null")
	cmd.Env = append(cmd.Env, "HISTFILE=/dev/null", "TERM=dumb")
	keyboard, err := cmd.StdinPipe()
	check(t, err)
	shell := peertest.Spawn(t, cmd)
	for _, step := range [][2]string{
		{"znodefs lock $M0/l -- sh ask plainly\n", "asking plainly"},
		{"one\n", "got one"},
		{"znodefs lock $M0/l -- sh ask piped | cat\n", "asking piped"},
		{"two\n", "got two"},
		{"znodefs lock $M0/l -- sh ask again\n", "asking again"},
		{"\x1a", "Stopped"},
		{"znodefs lock --timeout 0 $M0/l -- true; echo status $?; fg\n", "status 75"},
		{"three\n", "got three"},
		{`bash -c 'znodefs lock $M0/l -- sh ask first; sh ask second'` + "\n", "asking first"},
		{"four\n", "asking second"},
		{"five\n", "got five"},
		{`PS1='ended $?'; bash -c 'znodefs lock $M0/l -- sh ask last; exit 9'` + "\n", "asking last"},
		{"\x03", "ended 130"},
	} {
		_, err := io.WriteString(keyboard, step[0])
		check(t, err)
		shell.AwaitOutput(step[1])
	}
	fmt.Fprintln(keyboard, "exit 0")
	shell.Output()
}
