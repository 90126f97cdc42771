// Package schemas holds Skerry's wire types: manifests, the reports and
// commands that pass between agents and the centre, the public events, and the
// bodies of the HTTP API. It imports only the standard library.
//
// Types grow by new optional fields. A reader ignores the fields that it does
// not know; only manifests, which people write, are read strictly.
package schemas
