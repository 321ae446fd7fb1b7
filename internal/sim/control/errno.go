package control

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ParseErrno reads an error number given by name, such as "EBUSY", or by value.
func ParseErrno(text string) (syscall.Errno, error) {
	for number := syscall.Errno(1); number <= unix.EHWPOISON; number++ {
		name := unix.ErrnoName(number)
		if name != "" && (strings.EqualFold(text, name) || text == strconv.Itoa(int(number))) {
			return number, nil
		}
	}
	return 0, fmt.Errorf("%q is not an error number such as EIO or 5", text)
}
