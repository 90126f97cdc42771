// Package simulation is tests only. They run the real fold, placement,
// reconciliation and agents' reasoning together, with a clock and links that the test controls.
package simulation
