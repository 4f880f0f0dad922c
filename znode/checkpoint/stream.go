package checkpoint

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"go.etcd.io/bbolt"

	"znodefs/znode"
)

// A stream is this line, then frames of a four-byte length and a value: the
// mark, the rest, each node, and an empty one. The SHA-256 of all that ends it.
// Unlike a copy of the file, it holds nothing that has been deleted.
const (
	streamName   = "znodefs tree "
	streamHeader = streamName + "1\n"
)

// stagingBytes bounds the records that Receive holds for one write.
const stagingBytes = 8 << 20

// A Snapshot is a checkpoint held open for reading.
type Snapshot struct {
	tx         *bbolt.Tx
	rest, mark []byte
}

// Snapshot opens the last checkpoint. Later ones do not change it.
func (s *Store) Snapshot() (*Snapshot, error) {
	db := s.current()
	if db == nil {
		return nil, errors.New("there is no checkpoint yet")
	}
	tx, err := db.Begin(false)
	if err != nil {
		return nil, err
	}
	snapshot := &Snapshot{tx: tx}
	err = guarded(func() (err error) {
		snapshot.rest, snapshot.mark, err = readHead(tx)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return snapshot, nil
}

// Mark is where in the log the snapshot stands.
func (s *Snapshot) Mark() []byte { return s.mark }

// WriteTo streams the snapshot. It fails short of the final checksum if the
// checkpoint turns out to be damaged.
func (s *Snapshot) WriteTo(w io.Writer) (written int64, err error) {
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), 256<<10)
	frame := func(value []byte) error {
		_, _ = out.Write(binary.BigEndian.AppendUint32(out.AvailableBuffer(), uint32(len(value))))
		_, err := out.Write(value) // a bufio.Writer's errors stick
		written += int64(4 + len(value))
		return err
	}
	_, _ = out.WriteString(streamHeader)
	_, _ = frame(s.mark), frame(s.rest)
	var verifier znode.Verifier
	err = guarded(func() error {
		return s.tx.Bucket(nodesBucket).ForEach(func(_, value []byte) error {
			verifier.Add(value)
			return frame(value)
		})
	})
	if err == nil {
		err = errors.Join(verifier.Check(s.rest), frame(nil), out.Flush())
	}
	if err == nil {
		_, err = w.Write(sum.Sum(nil))
	}
	return written + int64(len(streamHeader)+sha256.Size), err
}

// Close lets the checkpoint reuse its pages.
func (s *Snapshot) Close() error {
	if s.tx.DB() == nil {
		return nil
	}
	dropPages(s.tx)
	return s.tx.Rollback()
}

// Receive verifies a stream and stores it beside the checkpoint.
func (s *Store) Receive(stream io.Reader) (*Staged, error) {
	staged, err := s.stage()
	if err != nil {
		return nil, err
	}
	staged.Tree, staged.mark, err = read(stream, func(nodes []znode.Record, rest, mark []byte) error {
		return write(staged.db, nodes, rest, mark)
	})
	if err != nil {
		staged.Discard()
		return nil, err
	}
	return staged, nil
}

// read rebuilds a stream's tree, and hands its parts to store along the way.
func read(stream io.Reader, store func(nodes []znode.Record, rest, mark []byte) error) (*znode.Tree, []byte, error) {
	buffered, sum := bufio.NewReaderSize(stream, 256<<10), sha256.New()
	in := frameReader{r: io.TeeReader(buffered, sum)}
	if err := checkHeader(in.r); err != nil {
		return nil, nil, err
	}
	mark, rest := in.next(), in.next()
	var loader znode.Loader
	var nodes []znode.Record
	for size, value := 0, in.next(); len(value) > 0; value = in.next() {
		id, err := loader.Add(value)
		if err != nil {
			return nil, nil, fmt.Errorf("it is damaged: %w", err)
		}
		nodes = append(nodes, znode.Record{ID: id, Value: value})
		if size += len(value); size > stagingBytes {
			if err := store(nodes, nil, nil); err != nil {
				return nil, nil, err
			}
			size, nodes = 0, nodes[:0]
		}
	}
	trailer, err := io.ReadAll(io.LimitReader(buffered, sha256.Size+1))
	if err := errors.Join(in.err, err); err != nil {
		return nil, nil, fmt.Errorf("it is cut short or damaged: %w", err)
	}
	if !bytes.Equal(trailer, sum.Sum(nil)) {
		return nil, nil, fmt.Errorf("it is damaged: %w", errChecksum)
	}
	tree, err := loader.Finish(rest)
	if err != nil {
		return nil, nil, fmt.Errorf("it is damaged: %w", err)
	}
	return tree, mark, store(nodes, rest, mark)
}

func checkHeader(r io.Reader) error {
	header := make([]byte, len(streamHeader))
	switch _, err := io.ReadFull(r, header); {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case string(header) == streamHeader:
		return nil
	case err == nil && bytes.HasPrefix(header, []byte(streamName)):
		return errors.New("it is in a newer format: use the version of znodefs that wrote it")
	}
	return errors.New("it is not a znodefs backup")
}

type frameReader struct {
	r   io.Reader
	err error
}

// next returns nil at the end, and after any error.
func (f *frameReader) next() []byte {
	var length [4]byte
	if f.err == nil {
		_, f.err = io.ReadFull(f.r, length[:])
	}
	if f.err != nil {
		return nil
	}
	// A length is believed only as far as a node can be long.
	size := int64(binary.BigEndian.Uint32(length[:]))
	value := make([]byte, min(size, 2*znode.MaxData))
	if _, f.err = io.ReadFull(f.r, value); f.err == nil && size > int64(len(value)) {
		long := bytes.NewBuffer(value)
		_, f.err = io.CopyN(long, f.r, size-int64(len(value)))
		value = long.Bytes()
	}
	if f.err != nil {
		return nil
	}
	return value
}
