package api

import "time"

func init() { keepAliveEvery = 200 * time.Millisecond }
