package api

func (s *Server) propagationRoutes(_ section) {}
