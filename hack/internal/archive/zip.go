package archive

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Zip archives the files under dir.
func Zip(dir string) ([]byte, error) {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	files := os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return addZipEntry(writer, files, path)
	})
	if err := errors.Join(err, writer.Close()); err != nil {
		return nil, fmt.Errorf("archive %s: %w", dir, err)
	}
	return archive.Bytes(), nil
}

func addZipEntry(writer *zip.Writer, files fs.FS, path string) error {
	info, err := fs.Stat(files, path)
	if err != nil {
		return err
	}
	content, err := fs.ReadFile(files, path)
	if err != nil {
		return err
	}
	header := &zip.FileHeader{Name: path, Method: zip.Deflate, Modified: Epoch()}
	header.SetMode(fs.FileMode(portableMode(info.Mode())))
	entry, err := writer.CreateHeader(header)
	if err != nil {
		return err
	}
	_, err = entry.Write(content)
	return err
}
