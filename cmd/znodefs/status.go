package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"znodefs/cmd/znodefs/control"
)

// maxCell keeps one long command line from widening a whole table.
const maxCell = 60

func statusCommand() *cobra.Command {
	var peer control.Client
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show this peer, its cluster, and who holds each lock",
		Long: `Show this peer, the members of its cluster, the open sessions, and who holds
and awaits each lock. It needs no quorum: without one it shows what this peer
last knew.`,
		Example: `  znodefs status
  znodefs status --json | jq -r .leader`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := peer.Status(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(os.Stdout)
				encoder.SetIndent("", "  ")
				return encoder.Encode(status)
			}
			out := bufio.NewWriter(os.Stdout)
			printStatus(out, status)
			return out.Flush()
		},
	}
	dataDirFlag(cmd, &peer.DataDir)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with every session")
	return cmd
}

func printStatus(w io.Writer, s control.Status) {
	leader := s.Leader
	if len(s.Members) == 0 {
		leader = "none: this peer has not joined a cluster yet"
	}
	printTable(w, [][]string{
		{"Peer", fmt.Sprintf("%s (%s), version %s", s.Name, s.Role, s.Version)},
		{"Leader", cmp.Or(leader, "none: there is no quorum, so what follows may be out of date")},
		{"Mount", s.Mount},
		{"Tree", fmt.Sprintf("%s nodes, %s, zxid %d, digest %s", humanize.Comma(int64(s.Nodes)), humanize.IBytes(uint64(s.Bytes)), s.Zxid, s.Digest)},
		{"Sessions", strconv.Itoa(len(s.Sessions))},
	})
	for _, rows := range [][][]string{memberRows(s), lockRows(s.Locks)} {
		if len(rows) > 1 {
			fmt.Fprintln(w)
			printTable(w, rows)
		}
	}
}

func memberRows(s control.Status) [][]string {
	sessions := map[string]int{}
	for _, session := range s.Sessions {
		sessions[session.Peer]++
	}
	rows := [][]string{{"MEMBER", "ADDRESS", "ROLE", "STATE", "LAG", "SESSIONS"}}
	for _, m := range s.Members {
		state := "unreachable"
		if m.Alive {
			state = "alive"
		}
		rows = append(rows, []string{m.Name, m.Address, m.Role, state, fmt.Sprint(m.Lag), strconv.Itoa(sessions[m.Name])})
	}
	return rows
}

func lockRows(locks []control.Lock) [][]string {
	rows := [][]string{{"LOCK", "KIND", "STATE", "HOST", "PID", "AGE", "COMMAND"}}
	for _, l := range locks {
		for _, c := range l.Claims {
			state, pid := "waits", ""
			if c.Held {
				state = "holds"
			}
			if c.Shared {
				state += " shared"
			}
			if c.PID != 0 {
				pid = fmt.Sprint(c.PID)
			}
			age := max(time.Since(c.Since), 0).Round(time.Second)
			rows = append(rows, []string{cmp.Or(l.Path, "(deleted)"), l.Kind, state, c.Host, pid, age.String(), fmt.Sprintf("%.*s", maxCell, c.Command)})
		}
	}
	return rows
}

func printTable(w io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	table.Flush()
}

// printable escapes whatever a terminal would act on.
func printable(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}
