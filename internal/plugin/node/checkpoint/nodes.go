package checkpoint

import (
	"maps"
	"time"
)

// AnyNode is the name of a former node that stands for all which a claim was given, if those are not known.
const AnyNode = "*"

// FormerNode is a DRM node that has left a claim's CDI spec. Containers that were started with it keep
// its number, and the kernel gives that to the next function that is bound.
type FormerNode struct {
	Address string    `json:"address"`
	Until   time.Time `json:"until"`
	// PassedOn is true once another function has had the number.
	PassedOn bool `json:"passedOn,omitempty"`
}

// GiveNodes records the nodes that a claim's spec is about to list.
func (cp State) GiveNodes(uid string, nodes map[string]string) {
	former := maps.Clone(cp.FormerNodes[uid])
	maps.DeleteFunc(former, func(name string, _ FormerNode) bool { _, back := nodes[name]; return back })
	setOrDelete(cp.HeldNodes, uid, nodes)
	setOrDelete(cp.FormerNodes, uid, former)
}

// OutdateNodes records that a claim's containers could start with its held nodes until some time.
func (cp State) OutdateNodes(uid string, until time.Time) {
	former := maps.Collect(maps.All(cp.FormerNodes[uid]))
	for name, address := range cp.HeldNodes[uid] {
		// A pod's status has whole seconds.
		former[name] = FormerNode{Address: address, Until: until.UTC().Truncate(time.Second), PassedOn: former[name].PassedOn}
	}
	setOrDelete(cp.FormerNodes, uid, former)
}

// ForgetNodes is for a claim that has no container any more.
func (cp State) ForgetNodes(uid string) {
	delete(cp.HeldNodes, uid)
	delete(cp.FormerNodes, uid)
}

// HasNodes reports whether the nodes of a claim are on record.
func (cp State) HasNodes(uid string) bool {
	return len(cp.HeldNodes[uid])+len(cp.FormerNodes[uid]) > 0
}

// MayOpen reports whether a claim's containers may have been given any of some nodes. With passedOn
// false, it leaves out those that have since been another's.
func (cp State) MayOpen(uid string, nodes map[string]string, passedOn bool) bool {
	_, may := cp.FormerNodes[uid][AnyNode]
	for name := range nodes {
		_, held := cp.HeldNodes[uid][name]
		former, had := cp.FormerNodes[uid][name]
		may = may || held || had && (passedOn || !former.PassedOn)
	}
	return may
}

func setOrDelete[V string | FormerNode](byClaim map[string]map[string]V, uid string, nodes map[string]V) {
	if byClaim[uid] = nodes; len(nodes) == 0 {
		delete(byClaim, uid)
	}
}
