// Package property runs random claims through the scheduler's allocator, the ledger and a node on
// a simulated machine. Run more of them with:
//
//	go test ./test/property -seeds 1000 -first-seed 100
package property
