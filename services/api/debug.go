package api

func (s *Server) debugRoutes(viewer, deployer section) {
	stream(viewer, "get-logs", "GET /tasks/{id}/logs", "Read a task's output", "text/plain; charset=utf-8", s.logs)
}
