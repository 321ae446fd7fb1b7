package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const retiredSuffix = ".adopted"

// Inheritance is the list of prepared claims that Intel's driver leaves in the plugin's directory.
type Inheritance struct {
	Data     []byte
	Checksum string
	// Retired is true once Save has renamed the file, which it does when the checkpoint has its checksum.
	Retired bool
}

func (f File) inheritancePath() string {
	return filepath.Join(filepath.Dir(f.Path), "preparedClaims.json")
}

// LoadInheritance returns fs.ErrNotExist if Intel's driver has never run here.
func (f File) LoadInheritance() (Inheritance, error) {
	data, err := os.ReadFile(f.inheritancePath())
	retired := errors.Is(err, fs.ErrNotExist)
	if retired {
		data, err = os.ReadFile(f.inheritancePath() + retiredSuffix)
	}
	return Inheritance{Data: data, Checksum: checksum(data), Retired: retired}, err
}

func (f File) retire(adopted string) error {
	data, err := os.ReadFile(f.inheritancePath())
	if err != nil || checksum(data) != adopted {
		return err
	}
	return f.Disk.Rename(f.inheritancePath(), f.inheritancePath()+retiredSuffix)
}
