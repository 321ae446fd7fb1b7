package plan

const (
	// priceOfTheLast is in GPUs, for an idle node that no other could stand in for.
	priceOfTheLast = 1
	// sizeStep is in bytes. Nodes of one type differ a little in their memory.
	sizeStep = 16 << 30
)

// size is what an idle node has for a large pod.
type size struct{ gpus, gpuMemory, cpus, memorySteps int64 }

func (n *node) size() size {
	return size{int64(len(n.gpus)), n.gpuMemory, n.free.milliCPU / 1000, n.free.memory / sizeStep}
}

func (s size) covers(other size) bool {
	return s.gpus >= other.gpus && s.gpuMemory >= other.gpuMemory && s.cpus >= other.cpus && s.memorySteps >= other.memorySteps
}

// priceScarcity makes an idle node dearer the fewer others could stand in for it. The usual pods do not tell of the
// rare one that fits only the largest nodes.
func priceScarcity(candidates []candidate) {
	idle := map[size]float64{}
	for _, c := range candidates {
		if c.node.isSpare {
			idle[c.node.size()]++
		}
	}
	asLarge := make(map[size]float64, len(idle))
	for one := range idle {
		for other, count := range idle {
			if other.covers(one) {
				asLarge[one] += count
			}
		}
	}
	for i, c := range candidates {
		if c.node.isSpare {
			candidates[i].scarcity = priceOfTheLast / asLarge[c.node.size()]
		}
	}
}
