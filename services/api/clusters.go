package api

func (s *Server) clusterRoutes(_, _ section) {}
