package schemas

import (
	"fmt"
	"time"
)

// VolumeSpec is something that an app's containers can mount. Just one source is set.
// But for Local, they have the names, shapes and meanings that Kubernetes gives them.
type VolumeSpec struct {
	Name      string           `json:"name"`
	ConfigMap *ConfigMapSource `json:"configMap,omitempty"`
	Secret    *SecretSource    `json:"secret,omitempty"`
	EmptyDir  *EmptyDir        `json:"emptyDir,omitempty"`
	HostPath  *HostPath        `json:"hostPath,omitempty"`
	// Local gives each replica a volume of its own, named by ReplicaVolume.
	Local *LocalSource `json:"local,omitempty"`
	// Claim is one volume, shared by all the tasks of the tenant that name it.
	Claim *ClaimSource `json:"persistentVolumeClaim,omitempty"`
}

// ConfigMapSource is a file for each of a ConfigMap's values, or for those in Items.
type ConfigMapSource struct {
	Name        string    `json:"name"`
	Items       []KeyPath `json:"items,omitempty"`
	DefaultMode *FileMode `json:"defaultMode,omitempty"`
	Optional    bool      `json:"optional,omitempty"`
}

// SecretSource is a file for each of a Secret's values, or for those in Items.
type SecretSource struct {
	SecretName  string    `json:"secretName"`
	Items       []KeyPath `json:"items,omitempty"`
	DefaultMode *FileMode `json:"defaultMode,omitempty"`
	Optional    bool      `json:"optional,omitempty"`
}

// KeyPath puts one value in a file, whose path is relative.
type KeyPath struct {
	Key  string    `json:"key"`
	Path string    `json:"path"`
	Mode *FileMode `json:"mode,omitempty"`
}

// FileMode is a file's permissions. YAML may write it in octal, as 0644.
type FileMode int

// DefaultFileMode is that of a file that is given none.
const DefaultFileMode FileMode = 0o644

// EmptyDir is a folder that lasts as long as its task.
type EmptyDir struct {
	// Medium is empty, or MediumMemory.
	Medium    string   `json:"medium,omitempty"`
	SizeLimit Quantity `json:"sizeLimit,omitempty"`
}

// MediumMemory keeps an EmptyDir off the disk.
const MediumMemory = "Memory"

// HostPath is a file or folder of the node.
type HostPath struct {
	Path string `json:"path"`
	// Type is empty, DirectoryOrCreate, Directory, FileOrCreate, File, Socket, CharDevice or BlockDevice.
	Type string `json:"type,omitempty"`
}

// LocalSource has nothing to set.
type LocalSource struct{}

// ClaimSource names a volume, which is made when it is first used.
type ClaimSource struct {
	ClaimName string `json:"claimName"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
}

// VolumeMount shows a volume in a container.
type VolumeMount struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	SubPath   string `json:"subPath,omitempty"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
}

// ReplicaVolume names the volume of one replica. No claim has a dot in its name.
func ReplicaVolume(app, volume string, slot int) string {
	return fmt.Sprintf("%s.%s.%d", app, volume, slot)
}

// VolumeID names a lasting volume on a node.
type VolumeID struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
}

func (v VolumeID) String() string { return v.Tenant + "/" + v.Name }

// Volume is data that stays on a node until it is deleted.
type Volume struct {
	VolumeID
	Site    string    `json:"site"`
	Node    string    `json:"node"`
	Created time.Time `json:"created"`
	// Tasks are those that mount it.
	Tasks []string `json:"tasks"`
	// Deleting is set until its node has removed it.
	Deleting bool `json:"deleting,omitempty"`
}
