package api

import (
	"context"
	"time"

	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) reportRoutes(viewer, admin section) {
	route(viewer, "list-reports", "GET /reports", "List the report views", listReports)
	route(viewer, "get-report", "GET /reports/{name}", "Read one report view", s.getReport)
	route(admin, "grant-reader", "POST /projection/reader", "Get the login to Postgres for BI tools, and make it at first use", s.grantReader)
	route(admin, "revoke-reader", "DELETE /projection/reader", "End the login of BI tools", s.revokeReader)
}

func listReports(context.Context, *struct{}) ([]schemas.ReportView, error) {
	return postgres.Reports(), nil
}

type reportInput struct {
	Name   string    `path:"name" doc:"A view, or an alias of one"`
	Tenant string    `query:"tenant"`
	Since  time.Time `query:"since" doc:"Rows from this time. A day or month counts if any of it is in the range"`
	Until  time.Time `query:"until" doc:"Rows before this time"`
}

func (s *Server) getReport(ctx context.Context, in *reportInput) (schemas.ReportRows, error) {
	fresh, done, err := s.awaitTurnAtSQL(ctx)
	if err != nil {
		return schemas.ReportRows{}, err
	}
	defer done()
	return s.config.SQL.Report(ctx, postgres.ReportRequest{Name: in.Name, Tenant: in.Tenant, Since: in.Since, Until: in.Until}, by(ctx).Tenant, fresh)
}

func (s *Server) grantReader(ctx context.Context, in *body[schemas.ReaderRequest]) (schemas.ReaderLogin, error) {
	return s.changeReader(ctx, "given out", func() (schemas.ReaderLogin, error) { return s.config.SQL.GrantBI(ctx, in.Body.Rotate) })
}

func (s *Server) revokeReader(ctx context.Context, _ *struct{}) (schemas.ReaderLogin, error) {
	return s.changeReader(ctx, "revoked", func() (schemas.ReaderLogin, error) { return s.config.SQL.RevokeBI(ctx) })
}

func (s *Server) changeReader(ctx context.Context, what string, do func() (schemas.ReaderLogin, error)) (schemas.ReaderLogin, error) {
	_, done, err := s.awaitTurnAtSQL(ctx)
	if err != nil {
		return schemas.ReaderLogin{}, err
	}
	defer done()
	login, err := do()
	if err == nil {
		s.config.Log.Info("the login of BI tools was "+what, "role", login.User, "token", by(ctx).Name)
	}
	return login, err
}
