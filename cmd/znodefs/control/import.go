package control

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"znodefs/session/zkimport"
)

const progressEvery = 100 * time.Millisecond

// An importUpdate is one line of the answer to an import. The last has the report.
type importUpdate struct {
	Done, Total int
	Report      *zkimport.Report
}

// Import has the peer copy a ZooKeeper's tree. Cancelling ctx stops it.
func (c Client) Import(ctx context.Context, options zkimport.Options, progress func(done, total int)) (zkimport.Report, error) {
	update := importUpdate{}
	err := c.call(ctx, "import", options, func(body io.Reader) error {
		for decoder := json.NewDecoder(body); update.Report == nil; progress(update.Done, update.Total) {
			if err := decoder.Decode(&update); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return zkimport.Report{}, err
	}
	return *update.Report, nil
}

func (s Subject) runImport(w http.ResponseWriter, r *http.Request) error {
	var options zkimport.Options
	if err := decode(r, &options); err != nil {
		return err
	}
	var report zkimport.Report
	var latest atomic.Pointer[importUpdate]
	finished := make(chan error, 1)
	go func() {
		var err error
		report, err = zkimport.Run(r.Context(), s.Peer, options, func(done, total int) { latest.Store(&importUpdate{Done: done, Total: total}) })
		finished <- err
	}()
	for encoder := json.NewEncoder(w); ; {
		select {
		case err := <-finished:
			if err != nil {
				return err
			}
			return encoder.Encode(importUpdate{Report: &report})
		case <-time.After(progressEvery):
			if update := latest.Swap(nil); update != nil && encoder.Encode(update) == nil {
				_ = http.NewResponseController(w).Flush() // a lost reader cancels the request
			}
		}
	}
}
