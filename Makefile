export CGO_ENABLED := 0
PACKAGES := ./... ./e2e/...

.PHONY: help build demo test test-quick lint cross image fuzz bench-lifecycle bench-placement

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

build: ## Build skerry and skerry-agent into bin/
	go build -o bin/ ./cmd/...

demo: ## Start a fleet, deploy an app, fail a node and watch its tasks move
	@echo "Building; the first time takes a few minutes."
	@go build -o bin/ ./cmd/... ./examples/hello ./internal/demo
	@exec bin/demo

test: ## Install what the tests need, and run them all
	@scripts/test-needs
	PATH="$$PATH:/usr/sbin:/sbin" go test -count=1 -timeout 15m $(TESTFLAGS) $(PACKAGES)

test-quick: ## Run the tests of the core, which need nothing installed
	go test ./internal/core/... ./internal/manifest ./internal/eventlog ./internal/door

lint: ## Run go vet, golangci-lint and shellcheck
	go vet $(PACKAGES)
	golangci-lint run $(PACKAGES)
	shellcheck .ci/run scripts/*

cross: ## Check that both programs compile for macOS
	GOOS=darwin GOARCH=arm64 go build -o bin/darwin-arm64/ ./cmd/...

image: ## Make the image skerry:local for docker-compose.yml, without a registry
	GOOS=linux GOARCH=$$(docker version --format '{{.Server.Arch}}') go build -o bin/image/usr/local/bin/ ./cmd/...
	tar -C bin/image -c usr | docker import - skerry:local

fuzz: ## Fuzz the readers of manifests and reports, for a minute each
	go test -run '^$$' -fuzz . -fuzztime 1m ./internal/manifest
	go test -run '^$$' -fuzz . -fuzztime 1m ./internal/core/report

bench-lifecycle: ## Measure starts, restarts and failover beside bare Docker and Swarm (as root; 11 minutes)
	@scripts/test-needs
	PATH="$$PATH:/usr/sbin:/sbin" CI=1 go test -run '^$$' -bench Lifecycle -benchtime 1x -timeout 40m ./e2e

bench-placement: ## Measure placement beside kube-scheduler (etcd and Kubernetes' servers on PATH; 20 minutes)
	go build -o bin/ ./cmd/skerry ./e2e/benchplacement
	@scripts/with-kubernetes bin/benchplacement $(BENCHFLAGS)
