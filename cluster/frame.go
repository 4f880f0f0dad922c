package cluster

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// A frame is one message on a link: a 32-bit length, a kind, and then a
// protobuf for Raft or else varints. Unknown kinds and surplus varints are
// skipped, so that a later version may add some.
type frame interface {
	appendTo(buffer []byte) []byte
	arrive(n *Node, from *link)
}

const (
	kindRaft byte = iota + 1
	kindReport
	kindReleased
	kindStanding
	kindHealth

	lengthBytes   = 4
	maxFrameBytes = 2 * MaxProposal
)

var errBadFrame = errors.New("malformed frame")

type (
	raftFrame struct{ *raftpb.Message }
	// A report goes from a lease's holder to the leader.
	report struct {
		term, settled uint64
		holding       bool
	}
	// released is the receiver's released index.
	released struct{ index uint64 }
	// standing says whether a term's leader has a quorum.
	standing struct {
		term   uint64
		quorum bool
	}
	// health is the leader's view of each member.
	health []vitals
	vitals struct {
		id, lag uint64
		alive   bool
	}
)

func (f raftFrame) appendTo(buffer []byte) []byte {
	buffer, _ = proto.MarshalOptions{}.MarshalAppend(append(buffer, kindRaft), f.Message) // it has no field that can be invalid
	return buffer
}

func (r report) appendTo(buffer []byte) []byte {
	return appendVarints(append(buffer, kindReport), r.term, r.settled, bit(r.holding))
}

func (r released) appendTo(buffer []byte) []byte {
	return appendVarints(append(buffer, kindReleased), r.index)
}

func (s standing) appendTo(buffer []byte) []byte {
	return appendVarints(append(buffer, kindStanding), s.term, bit(s.quorum))
}

func (h health) appendTo(buffer []byte) []byte {
	buffer = append(buffer, kindHealth)
	for _, v := range h {
		buffer = appendVarints(buffer, v.id, v.lag, bit(v.alive))
	}
	return buffer
}

func appendFrame(buffer []byte, f frame) []byte {
	start := len(buffer)
	buffer = f.appendTo(append(buffer, 0, 0, 0, 0))
	binary.BigEndian.PutUint32(buffer[start:], uint32(len(buffer)-start-lengthBytes))
	return buffer
}

// readFrame returns a nil frame for an unknown kind.
func readFrame(reader *bufio.Reader) (f frame, size int, err error) {
	header, err := reader.Peek(lengthBytes)
	if err != nil {
		return nil, 0, err
	}
	length := binary.BigEndian.Uint32(header)
	if length == 0 || length > maxFrameBytes {
		return nil, 0, errBadFrame
	}
	size = lengthBytes + int(length)
	var data []byte
	if size <= reader.Size() {
		data, err = reader.Peek(size)
		_, _ = reader.Discard(len(data))
	} else {
		data = make([]byte, size)
		_, err = io.ReadFull(reader, data)
	}
	if err != nil {
		return nil, 0, err
	}
	f, err = decodeFrame(data[lengthBytes], data[lengthBytes+1:])
	return f, size, err
}

// frameBuffered reports whether readFrame would return without waiting.
func frameBuffered(reader *bufio.Reader) bool {
	if reader.Buffered() < lengthBytes {
		return false
	}
	header, _ := reader.Peek(lengthBytes)
	return int64(binary.BigEndian.Uint32(header)) <= int64(reader.Buffered()-lengthBytes)
}

// decodeFrame keeps no reference to body.
func decodeFrame(kind byte, body []byte) (f frame, err error) {
	v := varints{rest: body}
	switch kind {
	case kindRaft:
		message := &raftpb.Message{}
		if proto.Unmarshal(body, message) != nil {
			return nil, errBadFrame
		}
		f = raftFrame{message}
	case kindReport:
		f = report{term: v.next(), settled: v.next(), holding: v.next() != 0}
	case kindReleased:
		f = released{index: v.next()}
	case kindStanding:
		f = standing{term: v.next(), quorum: v.next() != 0}
	case kindHealth:
		var h health
		for len(v.rest) > 0 && !v.short && len(h) < maxMembers {
			h = append(h, vitals{id: v.next(), lag: v.next(), alive: v.next() != 0})
		}
		f = h
	}
	if v.short {
		return nil, errBadFrame
	}
	return f, nil
}

// A readRequest is the context of a ReadIndex.
type readRequest struct {
	term, incarnation, number uint64
	lease                     bool
}

func (r readRequest) encode() []byte {
	return appendVarints(nil, r.term, r.incarnation, r.number, bit(r.lease))
}

func decodeReadRequest(data []byte) (readRequest, bool) {
	v := varints{rest: data}
	request := readRequest{term: v.next(), incarnation: v.next(), number: v.next(), lease: v.next() != 0}
	return request, !v.short
}

func appendVarints(buffer []byte, values ...uint64) []byte {
	for _, value := range values {
		buffer = binary.AppendUvarint(buffer, value)
	}
	return buffer
}

type varints struct {
	rest  []byte
	short bool
}

func (v *varints) next() uint64 {
	value, size := binary.Uvarint(v.rest)
	v.short = v.short || size <= 0
	v.rest = v.rest[max(size, 0):]
	return value
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
