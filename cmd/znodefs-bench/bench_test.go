package main

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"znodefs/cmd/znodefs/peertest"
)

// These only keep the tables working. They judge no figure.

func TestTablesHaveAFigureInEachRow(t *testing.T) {
	if testing.Short() {
		t.Skip("starts ZooKeeper")
	}
	peertest.Need(t, "/dev/fuse", "java", "/usr/share/java/zookeeper.jar")
	for _, table := range []struct {
		command, only string
		rows          int
	}{
		{"compare", "Wire (read|lock)|Mount (lock|save to)|killed", 6},
		{"wide", "rivals|backup", 5},
	} {
		var out, progress bytes.Buffer
		cmd := newCommand()
		cmd.SetOut(&out)
		cmd.SetErr(&progress)
		args := []string{table.command, "--only", table.only, "--znodefs", peertest.Binary(t), "--scale=0.01", "--seconds=0.1", "--warm=0"}
		if table.command == "compare" {
			args = append(args, "--rounds=1")
		}
		cmd.SetArgs(args)
		if err := cmd.Execute(); err != nil {
			t.Fatalf("%s: %v\n%s", table.command, err, &progress)
		}
		if rows := regexp.MustCompile(`(?m)^\| [^|]+ \| [0-9][^|]* \|`).FindAllString(out.String(), -1); len(rows) != table.rows {
			t.Errorf("%s has %d rows with a figure, want %d:\n%s", table.command, len(rows), table.rows, &out)
		}
	}
}

func TestOnlyMustMatchARow(t *testing.T) {
	var progress bytes.Buffer
	cmd := newCommand()
	cmd.SetErr(&progress)
	cmd.SetArgs([]string{"wide", "--only", "no such row", "--znodefs", "true"})
	if err := cmd.Execute(); err == nil || !strings.Contains(progress.String(), "matches no row") {
		t.Errorf("got %v: %s", err, &progress)
	}
}
