package main

import (
	"fmt"
	"slices"

	"znodefs/cmd/znodefs-bench/rig"
)

// A row is one figure, taken in the same way from both systems.
type row struct {
	name string
	// kind is how znodefs runs, and beside what it is compared with, if anything.
	kind, beside rig.Kind
	measure      func(*site) (float64, error)
	format       func(float64) string
	target       target
	// fresh is the number of new servers for each round. Without it, the standing clusters serve.
	fresh int
	once  bool
	// prefix is a command that execs each new server.
	prefix []string
}

// fillTable measures the rows that --only picks. rest gives the cells after znodefs's figure.
func (b *bench) fillTable(t *table, rows []row, rounds int, rest func(r row, ours, theirs float64) []string) error {
	if rows = slices.DeleteFunc(rows, func(r row) bool { return !b.only.MatchString(r.name) }); len(rows) == 0 {
		return errNoRows
	}
	for _, r := range rows {
		ours, theirs, err := b.alternate(r, rounds)
		if err != nil {
			b.fail(r.name, err)
			t.add(r.name, "failed")
			continue
		}
		t.add(append([]string{r.name, r.format(ours)}, rest(r, ours, theirs)...)...)
	}
	return nil
}

// alternate returns each system's median. They also take turns at going first.
func (b *bench) alternate(r row, rounds int) (ours, theirs float64, err error) {
	if r.once {
		rounds = 1
	}
	figures, order := map[rig.Kind][]float64{}, []rig.Kind{r.kind}
	if r.beside != "" {
		order = []rig.Kind{r.beside, r.kind}
	}
	for range rounds {
		for _, kind := range order {
			figure, err := b.take(r, kind)
			if err != nil {
				return 0, 0, fmt.Errorf("%s: %w", kind, err)
			}
			figures[kind] = append(figures[kind], figure)
		}
		slices.Reverse(order)
	}
	fmt.Fprintf(b.progress, "%s: %s beside %s\n", r.name, list(figures[r.kind], r.format), list(figures[r.beside], r.format))
	return median(figures[r.kind]), median(figures[r.beside]), nil
}

func (b *bench) take(r row, kind rig.Kind) (float64, error) {
	if r.fresh > 0 {
		s, err := b.open(kind, r.fresh, r.prefix...)
		if err != nil {
			return 0, err
		}
		defer s.lab.Close()
		return r.measure(s)
	}
	s, err := b.stand(kind)
	if err != nil {
		return 0, err
	}
	b.settle()
	return r.measure(s)
}

func median(figures []float64) float64 {
	if len(figures) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
