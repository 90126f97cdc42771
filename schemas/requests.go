package schemas

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

// Quantity is an amount in Kubernetes' notation, such as 500m, 256Mi or 100M.
type Quantity string

// Requests is what each task of an app reserves, as its owner wrote it.
type Requests struct {
	CPU       Quantity `json:"cpu,omitempty"`
	Memory    Quantity `json:"memory,omitempty"`
	Disk      Quantity `json:"disk,omitempty"`
	Bandwidth Quantity `json:"bandwidth,omitempty"` // bits a second
	// Extended is by names such as nvidia.com/gpu. In JSON they stand beside the others.
	Extended map[string]Quantity `json:"-"`
}

// IsExtended reports whether a resource is one that nodes declare and Skerry only counts.
func IsExtended(name string) bool {
	return strings.Contains(name, "/") || strings.HasPrefix(name, "hugepages-")
}

// CheckExtended says why name is not that of an extended resource.
func CheckExtended(name string) error {
	if !IsExtended(name) || CheckLabel(name, "") != nil {
		return fmt.Errorf("%.80q is not the name of an extended resource; write DOMAIN/NAME, such as nvidia.com/gpu", name)
	}
	return nil
}

// All has every amount that is set, by its name in a manifest.
func (r Requests) All() map[string]Quantity {
	all := map[string]Quantity{"cpu": r.CPU, "memory": r.Memory, "disk": r.Disk, "bandwidth": r.Bandwidth}
	maps.Copy(all, r.Extended)
	maps.DeleteFunc(all, func(_ string, amount Quantity) bool { return amount == "" })
	return all
}

// MarshalJSON writes one object of all the amounts.
func (r Requests) MarshalJSON() ([]byte, error) {
	type plain Requests
	if len(r.Extended) == 0 {
		return json.Marshal(plain(r))
	}
	return json.Marshal(r.All())
}

// UnmarshalJSON takes every name that it does not know for an extended resource.
func (r *Requests) UnmarshalJSON(data []byte) error {
	var all map[string]Quantity
	err := json.Unmarshal(data, &all)
	take := func(name string) Quantity {
		defer delete(all, name)
		return all[name]
	}
	if *r = (Requests{CPU: take("cpu"), Memory: take("memory"), Disk: take("disk"), Bandwidth: take("bandwidth")}); len(all) > 0 {
		r.Extended = all
	}
	return err
}
