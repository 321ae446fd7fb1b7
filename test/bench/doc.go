// Package bench measures the driver beside baselines of the same run. See docs/performance.md.
package bench
