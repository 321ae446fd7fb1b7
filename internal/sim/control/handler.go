// Package control is the HTTP interface of a running simulator, and its client.
package control

import (
	"encoding/json"
	"net/http"
	"path/filepath"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

const maxRequestBytes = 1 << 16

// SocketPath returns where the simulator that serves dir listens.
func SocketPath(dir string) string { return filepath.Join(dir, "control.sock") }

// Handler serves GET /status and POST /inject, /clear, /reboot, /dmem/on and /dmem/off. It calls refresh
// before each, so that the kernel knows its present tenants.
func Handler(k *sim.Kernel, refresh func()) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		// This fails only if the client has left.
		_ = json.NewEncoder(w).Encode(k.Status())
	})
	mux.HandleFunc("POST /inject", withFault(k.Inject))
	mux.HandleFunc("POST /clear", withFault(k.Clear))
	mux.HandleFunc("POST /reboot", func(http.ResponseWriter, *http.Request) { k.Reboot() })
	mux.HandleFunc("POST /dmem/on", func(http.ResponseWriter, *http.Request) { k.OfferDMem(true) })
	mux.HandleFunc("POST /dmem/off", func(http.ResponseWriter, *http.Request) { k.OfferDMem(false) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refresh()
		mux.ServeHTTP(w, r)
	})
}

func withFault(apply func(sim.Fault) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		decoder.DisallowUnknownFields()
		var f sim.Fault
		err := decoder.Decode(&f)
		if err == nil {
			err = apply(f)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}
