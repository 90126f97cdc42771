package api

func (s *Server) configRoutes(viewer, deployer section) {}
