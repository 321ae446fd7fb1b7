package sim

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
)

// ueventBacklog is how many events a subscriber can fall behind by.
const ueventBacklog = 1024

// Uevent is a notification from the kernel.
type Uevent struct {
	// Action is add, remove, bind, unbind or change.
	Action string
	// Subsystem is pci or drm.
	Subsystem string
	// DevPath is the device's directory below /sys, with a leading slash.
	DevPath string
	// Env holds further keys, such as DRIVER, DEVNAME and WEDGED.
	Env map[string]string
}

// Uevents subscribes to the events from now on. As on a netlink socket, a reader that falls far
// behind loses some. Calling cancel closes the channel.
func (k *Kernel) Uevents() (events <-chan Uevent, cancel func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	subscriber := make(chan Uevent, ueventBacklog)
	k.subscribers[subscriber] = struct{}{}
	return subscriber, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if _, ok := k.subscribers[subscriber]; ok {
			delete(k.subscribers, subscriber)
			close(subscriber)
		}
	}
}

// announce sends an event about the PCI function itself.
func (d *device) announce(action string) {
	env := map[string]string{
		"PCI_CLASS": fmt.Sprintf("%04X", d.class), "PCI_ID": fmt.Sprintf("%04X:%04X", d.vendor, uint16(d.id)), "PCI_SLOT_NAME": d.name,
	}
	if d.binding != nil {
		env["DRIVER"] = d.driver()
	}
	d.host.emit(action, "pci", d.dir, env)
}

// drmEnv returns the keys that every event about a DRM node has.
func drmEnv(name string) map[string]string {
	minor := strings.TrimPrefix(strings.TrimPrefix(name, cardNode), renderNode)
	return map[string]string{"MAJOR": strconv.Itoa(drmMajor), "MINOR": minor, "DEVNAME": "dri/" + name, "DEVTYPE": "drm_minor"}
}

func (h *host) emit(action, subsystem string, dir *node, env map[string]string) {
	if h.down {
		return
	}
	for subscriber := range h.kernel.subscribers {
		select {
		case subscriber <- Uevent{Action: action, Subsystem: subsystem, DevPath: "/" + dir.path(), Env: maps.Clone(env)}:
		default:
		}
	}
}
