package api

func (s *Server) objectRoutes(viewer, deployer section) {}
