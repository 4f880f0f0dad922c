package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"
)

const statusWait = 10 * time.Second

// A Client talks to the peer that runs in DataDir.
type Client struct{ DataDir string }

// Status needs no quorum.
func (c Client) Status(ctx context.Context) (status Status, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, statusWait, fmt.Errorf("no answer in %v: is it frozen?", statusWait))
	defer cancel()
	err = c.call(ctx, "status", nil, func(body io.Reader) error { return json.NewDecoder(body).Decode(&status) })
	return status, err
}

// Remove takes a member out of the cluster.
func (c Client) Remove(ctx context.Context, name string) error {
	return c.call(ctx, "remove", name, func(io.Reader) error { return nil })
}

// Backup copies the tree to w. After an error, what w holds is no backup.
func (c Client) Backup(ctx context.Context, w io.Writer) error {
	return c.call(ctx, "backup", nil, func(body io.Reader) error {
		_, err := io.Copy(w, body)
		return err
	})
}

func (c Client) call(ctx context.Context, verb string, argument any, read func(io.Reader) error) error {
	body, err := json.Marshal(argument)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://peer/"+verb, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: c.dial, DisableKeepAlives: true, ReadBufferSize: 16 * maxFailure}).RoundTrip(request)
	if err != nil {
		return c.explain(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the peer in %s answered %q: is it another version?", c.DataDir, response.Status)
	}
	if err = read(response.Body); err == nil {
		_, err = io.Copy(io.Discard, response.Body)
	}
	if failure, _ := strconv.Unquote(response.Trailer.Get(failureTrailer)); failure != "" {
		return errors.New(failure)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the peer in %s stopped before it had finished", c.DataDir)
	}
	return err
}

func (c Client) dial(context.Context, string, string) (net.Conn, error) {
	return atSocket(c.DataDir, func(network string, address *net.UnixAddr) (net.Conn, error) {
		return net.Dial(network, address.Name)
	})
}

func (c Client) explain(err error) error {
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("no peer is running in %s: start one, or name its --data-dir", c.DataDir)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("no permission for the peer in %s: run this as its user", c.DataDir)
	}
	return fmt.Errorf("the peer in %s: %w", c.DataDir, err)
}
