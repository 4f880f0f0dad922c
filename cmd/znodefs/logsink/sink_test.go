package logsink

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestStalledSinkDropsLinesAndCountsThem(t *testing.T) {
	const lines = 100_000
	reader, writer := io.Pipe()
	sink := New()
	sink.Start(writer)
	for i := range lines {
		fmt.Fprintf(sink, "line %050d\n", i)
	}
	go func() {
		sink.Close()
		<-sink.drained
		writer.Close()
	}()
	output, _ := io.ReadAll(reader)
	accounted := strings.Count(string(output), "line ")
	for _, notice := range regexp.MustCompile(`dropped=(\d+)`).FindAllSubmatch(output, -1) {
		dropped, _ := strconv.Atoi(string(notice[1]))
		accounted += dropped
	}
	if accounted != lines || len(output) > 2*maxQueuedBytes+1000 {
		t.Fatalf("%d bytes account for %d of %d lines", len(output), accounted, lines)
	}
}

func TestFileKeepsTheLatestLinesWithinItsLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	file, err := OpenFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, letter := range "abcde" {
		if _, err := file.Write([]byte(strings.Repeat(string(letter), maxFileBytes/2))); err != nil {
			t.Fatal(err)
		}
	}
	previous, _ := os.ReadFile(path + ".1")
	current, _ := os.ReadFile(path)
	if len(previous) != maxFileBytes || previous[0] != 'c' || len(current) != maxFileBytes/2 || current[0] != 'e' {
		t.Fatalf("log.1 has %d bytes from %.1s, log %d from %.1s", len(previous), previous, len(current), current)
	}
}
