package schemas

// Checkup is what only the server that answers can tell of its machine and of what it relies on.
type Checkup struct {
	// Advertised are the addresses that it puts into tokens.
	Advertised []string `json:"advertised"`
	DataDir    string   `json:"dataDir"`
	// FreeBytes is the room on the disk of DataDir.
	FreeBytes uint64 `json:"freeBytes"`
	// FileLimit is how many files and connections it may have open.
	FileLimit    uint64          `json:"fileLimit"`
	ExternalNATS bool            `json:"externalNats"`
	Postgres     PostgresCheckup `json:"postgres"`
}

// PostgresState says whether a server has SQL.
type PostgresState string

// The states of Postgres.
const (
	PostgresUp     PostgresState = "up"
	PostgresDown   PostgresState = "down"
	PostgresOff    PostgresState = "off"    // as the operator chose
	PostgresAbsent PostgresState = "absent" // none is installed, or named
)

// PostgresCheckup is how the projection stands.
type PostgresCheckup struct {
	State PostgresState `json:"state"`
	// Reason is set unless it is up.
	Reason string `json:"reason,omitempty"`
	// Behind counts the records that it still lacked after a wait for them.
	Behind uint64 `json:"behind"`
}
