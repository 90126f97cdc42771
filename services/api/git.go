package api

func (s *Server) gitRoutes(_, _ section) {}
