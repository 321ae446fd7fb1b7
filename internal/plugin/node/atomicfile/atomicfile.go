// Package atomicfile replaces files so that a crash leaves either the old content or the new.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// tempSuffix ends the name of a file that is being written. The name is fixed, so that crashes
// leave at most one.
const tempSuffix = ".tmp"

// Disk makes the changes to files. Reads do not go through it.
type Disk interface {
	// WriteFile returns once the data is on the disk.
	WriteFile(name string, data []byte, mode fs.FileMode) error
	Rename(from, to string) error
	Remove(name string) error
	// SyncDir returns once a directory's entries are on the disk.
	SyncDir(name string) error
}

// Write replaces a file durably. Callers must not write one file at the same time. After an error,
// the file has either content.
func Write(disk Disk, name string, data []byte, mode fs.FileMode) error {
	temp := name + tempSuffix
	err := disk.WriteFile(temp, data, mode)
	if err == nil {
		err = disk.Rename(temp, name)
	}
	if err != nil {
		return errors.Join(err, removeIfThere(disk, temp))
	}
	return disk.SyncDir(filepath.Dir(name))
}

// Remove deletes a file and what a crash has left of its next content, if either is there.
func Remove(disk Disk, name string) error {
	return errors.Join(removeIfThere(disk, name+tempSuffix), removeIfThere(disk, name))
}

func removeIfThere(disk Disk, name string) error {
	if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return disk.Remove(name)
}

// OS is the real disk.
type OS struct{}

// WriteFile implements Disk.
func (OS) WriteFile(name string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

// Rename implements Disk.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements Disk.
func (OS) Remove(name string) error { return os.Remove(name) }

// SyncDir implements Disk.
func (OS) SyncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
