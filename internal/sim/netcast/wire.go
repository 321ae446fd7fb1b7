package netcast

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// request is a netlink header and the event. The kernel drops the first and appends SEQNUM.
func request(e sim.Uevent) []byte {
	message := fmt.Appendf(make([]byte, unix.SizeofNlMsghdr),
		"%s@%s\x00ACTION=%[1]s\x00DEVPATH=%[2]s\x00SUBSYSTEM=%s\x00", e.Action, e.DevPath, e.Subsystem)
	for _, key := range slices.Sorted(maps.Keys(e.Env)) {
		message = fmt.Appendf(message, "%s=%s\x00", key, e.Env[key])
	}
	// The buffer has room for the header. Types below NLMSG_MIN_TYPE would be ignored.
	_, _ = binary.Encode(message, binary.NativeEndian, unix.NlMsghdr{
		Len: uint32(len(message)), Type: unix.NLMSG_MIN_TYPE, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK,
	})
	return message
}

// exchange returns the kernel's verdict on a request, which is ready once the send has returned.
func exchange(socket int, request []byte) error {
	if err := unix.Sendto(socket, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	reply := make([]byte, unix.SizeofNlMsghdr+unix.SizeofNlMsgerr)
	if _, _, err := unix.Recvfrom(socket, reply, unix.MSG_DONTWAIT); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}
