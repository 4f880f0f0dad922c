package zkwire

import (
	"errors"

	"znodefs/znode"
)

// An opcode says what a request asks for.
type opcode int32

const (
	opCreate               opcode = 1
	opDelete               opcode = 2
	opExists               opcode = 3
	opGetData              opcode = 4
	opSetData              opcode = 5
	opGetACL               opcode = 6
	opSetACL               opcode = 7
	opGetChildren          opcode = 8
	opSync                 opcode = 9
	opPing                 opcode = 11
	opGetChildren2         opcode = 12
	opCheck                opcode = 13
	opMulti                opcode = 14
	opCreate2              opcode = 15
	opReconfig             opcode = 16
	opCheckWatches         opcode = 17
	opRemoveWatches        opcode = 18
	opCreateContainer      opcode = 19
	opCreateTTL            opcode = 21
	opMultiRead            opcode = 22
	opAuth                 opcode = 100
	opSetWatches           opcode = 101
	opSASL                 opcode = 102
	opGetEphemerals        opcode = 103
	opGetAllChildrenNumber opcode = 104
	opSetWatches2          opcode = 105
	opAddWatch             opcode = 106
	opWhoAmI               opcode = 107
	opCloseSession         opcode = -11
	// opError marks a failed entry of a multi, and the end of its entries.
	opError opcode = -1
)

// A code is ZooKeeper's number for an error.
type code int32

const (
	codeOK                      code = 0
	codeSystemError             code = -1
	codeRuntimeInconsistency    code = -2
	codeMarshallingError        code = -5
	codeUnimplemented           code = -6
	codeBadArguments            code = -8
	codeNoNode                  code = -101
	codeNoAuth                  code = -102
	codeBadVersion              code = -103
	codeNoChildrenForEphemerals code = -108
	codeNodeExists              code = -110
	codeNotEmpty                code = -111
	codeSessionExpired          code = -112
	codeInvalidACL              code = -114
	codeAuthFailed              code = -115
	codeSessionMoved            code = -118
	codeNoWatcher               code = -121
	codeReconfigDisabled        code = -123
	codeQuotaExceeded           code = -125
)

var codes = map[znode.Error]code{
	znode.ErrNoNode:           codeNoNode,
	znode.ErrNodeExists:       codeNodeExists,
	znode.ErrNotEmpty:         codeNotEmpty,
	znode.ErrBadVersion:       codeBadVersion,
	znode.ErrNoAuth:           codeNoAuth,
	znode.ErrInvalidACL:       codeInvalidACL,
	znode.ErrEphemeralParent:  codeNoChildrenForEphemerals,
	znode.ErrSessionExpired:   codeSessionExpired,
	znode.ErrSessionMoved:     codeSessionMoved,
	znode.ErrBadArguments:     codeBadArguments,
	znode.ErrBadName:          codeBadArguments,
	znode.ErrNameTooLong:      codeBadArguments,
	znode.ErrBadTTL:           codeBadArguments,
	znode.ErrDataTooLarge:     codeBadArguments,
	znode.ErrBuiltIn:          codeBadArguments,
	znode.ErrCounterExhausted: codeBadArguments,
	znode.ErrTreeFull:         codeQuotaExceeded,
	znode.ErrUnimplemented:    codeUnimplemented,
}

func codeOf(err error) code {
	if err == nil {
		return codeOK
	}
	if modelErr, ok := errors.AsType[znode.Error](err); ok && codes[modelErr] != codeOK {
		return codes[modelErr]
	}
	return codeSystemError
}

const (
	eventXid           = -1
	stateSyncConnected = 3
	passwordBytes      = 16
)
