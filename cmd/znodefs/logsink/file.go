package logsink

import (
	"os"
	"runtime/debug"
)

const maxFileBytes = 4 << 20

// A File is a log of bounded size. Once full, it replaces the one before it,
// under its own name plus ".1". It also gets the report of a crash.
type File struct {
	path string
	file *os.File
}

// OpenFile appends to the log at path.
func OpenFile(path string) (*File, error) {
	f := &File{path: path}
	return f, f.reopen()
}

func (f *File) reopen() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	f.file.Close()
	f.file = file
	return debug.SetCrashOutput(file, debug.CrashOptions{})
}

func (f *File) Write(lines []byte) (int, error) {
	if info, err := f.file.Stat(); err == nil && info.Size()+int64(len(lines)) > maxFileBytes {
		_ = os.Rename(f.path, f.path+".1") // someone may have removed it
		if err := f.reopen(); err != nil {
			return 0, err
		}
	}
	return f.file.Write(lines)
}
