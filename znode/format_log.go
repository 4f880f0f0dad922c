package znode

// This file is the format of log entries. They are stored, and peers of
// adjacent versions exchange them: add new operations, and change none.

const batchFormat uint8 = 1

type opcode uint8

const (
	opCreate opcode = iota + 1
	opDelete
	opSetData
	opCheck
	opFail
	opSetACL
	opSetAttr
	opRename
	opRaiseCounter
	opReap
	opOpenSession
	opResumeSession
	opCloseSession
	opExpireSession
	opLock
	opUnlock
	opCheckLock
	opReserve
	opUnreserve
)

var newOp = [...]func() Op{
	opCreate:        func() Op { return new(Create) },
	opDelete:        func() Op { return new(Delete) },
	opSetData:       func() Op { return new(SetData) },
	opCheck:         func() Op { return new(Check) },
	opFail:          func() Op { return new(Fail) },
	opSetACL:        func() Op { return new(SetACL) },
	opSetAttr:       func() Op { return new(SetAttr) },
	opRename:        func() Op { return new(Rename) },
	opRaiseCounter:  func() Op { return new(RaiseCounter) },
	opReap:          func() Op { return new(Reap) },
	opOpenSession:   func() Op { return new(OpenSession) },
	opResumeSession: func() Op { return new(ResumeSession) },
	opCloseSession:  func() Op { return new(CloseSession) },
	opExpireSession: func() Op { return new(ExpireSession) },
	opLock:          func() Op { return new(Lock) },
	opUnlock:        func() Op { return new(Unlock) },
	opCheckLock:     func() Op { return new(CheckLock) },
	opReserve:       func() Op { return new(Reserve) },
	opUnreserve:     func() Op { return new(Unreserve) },
}

func (*Create) opcode() opcode        { return opCreate }
func (*Delete) opcode() opcode        { return opDelete }
func (*SetData) opcode() opcode       { return opSetData }
func (*Check) opcode() opcode         { return opCheck }
func (*Fail) opcode() opcode          { return opFail }
func (*SetACL) opcode() opcode        { return opSetACL }
func (*SetAttr) opcode() opcode       { return opSetAttr }
func (*Rename) opcode() opcode        { return opRename }
func (*RaiseCounter) opcode() opcode  { return opRaiseCounter }
func (*Reap) opcode() opcode          { return opReap }
func (*OpenSession) opcode() opcode   { return opOpenSession }
func (*ResumeSession) opcode() opcode { return opResumeSession }
func (*CloseSession) opcode() opcode  { return opCloseSession }
func (*ExpireSession) opcode() opcode { return opExpireSession }
func (*Lock) opcode() opcode          { return opLock }
func (*Unlock) opcode() opcode        { return opUnlock }
func (*CheckLock) opcode() opcode     { return opCheckLock }
func (*Reserve) opcode() opcode       { return opReserve }
func (*Unreserve) opcode() opcode     { return opUnreserve }

// EncodedTxn is a transaction that is ready to go into a batch.
type EncodedTxn []byte

// Encode copies the transaction, so its data may be reused afterwards.
func (txn *Txn) Encode() EncodedTxn {
	c := codec{buf: make([]byte, 0, 192)}
	txn.code(&c)
	return c.buf
}

// Encode returns the log entry of a batch that has txns in place of b.Txns.
func (b Batch) Encode(txns []EncodedTxn) []byte {
	size := 64
	for _, txn := range txns {
		size += len(txn)
	}
	c := codec{buf: make([]byte, 0, size)}
	b.codeHeader(&c)
	c.length(len(txns))
	for _, txn := range txns {
		c.buf = append(c.buf, txn...)
	}
	return c.buf
}

// DecodeBatch reads a log entry. The batch shares no memory with it.
func DecodeBatch(entry []byte) (*Batch, error) {
	b, c := new(Batch), reader(entry)
	b.codeHeader(c)
	list(c, &b.Txns, (*Txn).code)
	return b, c.finish()
}

func (b *Batch) codeHeader(c *codec) {
	format := batchFormat
	if number(c, &format); format != batchFormat {
		c.fail()
	}
	number(c, &b.Origin)
	b.First.code(c)
	number(c, &b.Received)
	number(c, &b.Time)
}

func (p *Pulse) code(c *codec) {
	number(c, &p.Incarnation)
	number(c, &p.Count)
}

func (txn *Txn) code(c *codec) {
	number(c, &txn.Session)
	number(c, &txn.Tag)
	fromClient := txn.Client != nil
	if flag(c, &fromClient); fromClient {
		if c.reading {
			txn.Client = new(Client)
		}
		list(c, &txn.Client.Identities, (*Identity).code)
	}
	list(c, &txn.Ops, codeOp)
}

func codeOp(op *Op, c *codec) {
	var code opcode
	if !c.reading {
		code = (*op).opcode()
	}
	if number(c, &code); c.reading {
		if code == 0 || int(code) >= len(newOp) {
			c.fail()
			return
		}
		*op = newOp[code]()
	}
	(*op).code(c)
}

func (id *Identity) code(c *codec) {
	text(c, &id.Scheme)
	text(c, &id.ID)
}

func (r *Ref) code(c *codec) {
	number(c, &r.At)
	text(c, &r.Path)
}

func (o *Ownership) code(c *codec) {
	number(c, &o.UID)
	number(c, &o.GID)
	number(c, &o.Mode)
}

func (op *Create) code(c *codec) {
	op.Ref.code(c)
	blob(c, &op.Data)
	flag(c, &op.Sequential)
	number(c, &op.Lifetime)
	number(c, &op.Kind)
	text(c, &op.ACL)
	op.Ownership.code(c)
}

func (op *Delete) code(c *codec) {
	op.Ref.code(c)
	number(c, &op.If)
	number(c, &op.Only)
}

func (op *SetData) code(c *codec) {
	op.Ref.code(c)
	blob(c, &op.Data)
	number(c, &op.If)
	flag(c, &op.Append)
	number(c, &op.Only)
}

func (op *Check) code(c *codec) {
	op.Ref.code(c)
	number(c, &op.If)
}

func (op *Fail) code(c *codec) {
	if number(c, &op.Err); op.Err == 0 && c.reading {
		c.fail()
	}
}

func (op *SetACL) code(c *codec) {
	op.Ref.code(c)
	text(c, &op.ACL)
	number(c, &op.If)
}

func (op *SetAttr) code(c *codec) {
	op.Ref.code(c)
	number(c, &op.Set)
	op.Ownership.code(c)
	number(c, &op.Accessed)
	number(c, &op.Modified)
}

func (op *Rename) code(c *codec) {
	op.From.code(c)
	op.To.code(c)
	number(c, &op.IfFrom)
	number(c, &op.IfTo)
	flag(c, &op.NoReplace)
	flag(c, &op.Sequential)
	number(c, &op.Lifetime)
}

func (op *RaiseCounter) code(c *codec) {
	op.Ref.code(c)
	number(c, &op.Next)
}

func (op *Reap) code(c *codec) { number(c, &op.ID) }

func (s *Session) code(c *codec) {
	number(c, &s.ID)
	number(c, &s.Host)
	number(c, &s.Timeout)
	text(c, &s.Holder.Host)
	number(c, &s.Holder.PID)
	text(c, &s.Holder.Command)
	blob(c, &s.Password)
	blob(c, &s.Owners)
}

func (op *ResumeSession) code(c *codec) {
	number(c, &op.ID)
	blob(c, &op.Password)
	number(c, &op.Timeout)
}

func (op *CloseSession) code(c *codec) { number(c, &op.ID) }

func (op *ExpireSession) code(c *codec) {
	number(c, &op.ID)
	number(c, &op.Host)
	op.Heard.code(c)
}

func (k *LockKey) code(c *codec) {
	number(c, &k.File)
	number(c, &k.Family)
}

func (l *Locker) code(c *codec) {
	number(c, &l.Session)
	number(c, &l.Token)
}

func (op *Lock) code(c *codec) {
	op.Key.code(c)
	op.Locker.code(c)
	flag(c, &op.Shared)
	flag(c, &op.Wait)
}

func (op *Unlock) code(c *codec) {
	op.Key.code(c)
	op.Locker.code(c)
	flag(c, &op.OnlyWait)
}

func (op *Reserve) code(c *codec) {
	number(c, &op.Dir)
	text(c, &op.Name)
	number(c, &op.Session)
}

func (op *Unreserve) code(c *codec) { (*Reserve)(op).code(c) }

func (op *CheckLock) code(c *codec) {
	op.Key.code(c)
	op.Locker.code(c)
}
