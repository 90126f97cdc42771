package schemas

// ReportView is a view in the SQL schema report.
type ReportView struct {
	Name string `json:"name"`
	// Aliases are other names by which it can be asked for.
	Aliases []string `json:"aliases,omitempty"`
	Summary string   `json:"summary"`
	// Time is the column that since and until go by. A report of the present has none.
	Time string `json:"time,omitempty"`
	// Tenanted is set if its rows are of tenants.
	Tenanted bool `json:"tenanted"`
}

// ReportRows is the rows of one view.
type ReportRows struct {
	View ReportView `json:"view"`
	Rows
}

// ReaderRequest asks for the login of BI tools.
type ReaderRequest struct {
	// Rotate gives it a new password.
	Rotate bool `json:"rotate,omitempty"`
}

// ReaderLogin signs in to Postgres as a role that can read the report views, of all tenants, and no table.
type ReaderLogin struct {
	// URL holds all the rest.
	URL string `json:"url"`
	// Host is as the centre reaches it.
	Host     string `json:"host"`
	Port     int    `json:"port"`
	Database string `json:"database"`
	User     string `json:"user"`
	Password string `json:"password,omitempty"`
}
