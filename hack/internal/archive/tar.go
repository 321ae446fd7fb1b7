// Package archive packs directories, leaving out what differs between machines: times, owners and umask.
package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// Epoch is the time of every file. It is the first that a zip file can hold.
func Epoch() time.Time { return time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC) }

// Tar archives the files, directories and links under dir.
func Tar(dir string) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	files := os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		return addEntry(writer, files, path)
	})
	if err == nil {
		err = writer.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("archive %s: %w", dir, err)
	}
	return archive.Bytes(), nil
}

// TarGzip is Tar, compressed.
func TarGzip(dir string) ([]byte, error) {
	plain, err := Tar(dir)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	writer := gzip.NewWriter(&archive)
	_, err = writer.Write(plain)
	if err := errors.Join(err, writer.Close()); err != nil {
		return nil, fmt.Errorf("compress %s: %w", dir, err)
	}
	return archive.Bytes(), nil
}

func addEntry(writer *tar.Writer, files fs.FS, path string) error {
	info, err := fs.Lstat(files, path)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: path, Mode: portableMode(info.Mode()), ModTime: Epoch()}
	var content []byte
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, path+"/"
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = fs.ReadLink(files, path)
	case 0:
		content, err = fs.ReadFile(files, path)
		header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
	default:
		err = fmt.Errorf("%s is not a file, directory or link", path)
	}
	if err != nil {
		return err
	}
	if err := writer.WriteHeader(header); err != nil {
		return err
	}
	_, err = writer.Write(content)
	return err
}

func portableMode(mode fs.FileMode) int64 {
	switch {
	case mode&fs.ModeSticky != 0:
		return 0o1777
	case mode&0o100 != 0:
		return 0o755
	default:
		return 0o644
	}
}
