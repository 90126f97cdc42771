export CGO_ENABLED := 0
# The tests of e2e mostly wait, so they begin first, and the others run beside them.
PACKAGES := ./e2e/... ./...

.PHONY: help build demo test test-quick lint lint-js cross dist image spec reference fuzz simulate chaos bench-lifecycle bench-network bench-placement bench-fleet bench-gateway bench-tunnel bench-reports bench-history bench-dashboard dashboard-pictures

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
	PATH="$$PATH:/usr/sbin:/sbin" scripts/with-kubernetes go test -count=1 -timeout 25m -p 3 -parallel 3 $(TESTFLAGS) $(PACKAGES)
	GOWORK=off go -C packaging test -count=1 .

test-quick: ## Run the tests of the core, which need nothing installed
	go test ./internal/core/... ./internal/manifest ./internal/eventlog ./internal/door

lint: lint-js ## Run go vet, golangci-lint, shellcheck and the checks of JavaScript
	go vet $(PACKAGES)
	golangci-lint run $(PACKAGES)
	cd packaging && GOWORK=off go vet . && GOWORK=off golangci-lint run .
	shellcheck .ci/run scripts/* packaging/debian/p*

lint-js: node_modules ## Run Biome and TypeScript's checker on the dashboard and the examples (needs npm)
	node_modules/.bin/biome check --error-on-warnings
	node_modules/.bin/tsc

node_modules: package-lock.json
	npm ci --no-audit --no-fund
	echo "module node_modules" >$@/go.mod # so that ./... never looks inside
	@touch $@

reference: ## Write docs/cli.md from the programs' help
	go test -count=1 -run CommandReference ./internal/cli -reference

spec: ## Write the JSON Schemas and the AsyncAPI document from the Go types
	go test -count=1 ./internal/apidoc/generate -update

cross: ## Check that both programs compile for macOS
	GOOS=darwin GOARCH=arm64 go build -o bin/darwin-arm64/ ./cmd/...

dist: ## Build archives, Debian packages and images into dist/; TARGETS, FORMATS and VERSION narrow and name them
	@GOWORK=off go -C packaging run . -out '$(or $(DIST),dist)' -targets '$(TARGETS)' -formats '$(FORMATS)' -version '$(VERSION)'

image: ## Make the image skerry:local for docker-compose.yml, without a registry
	@rm -rf bin/image
	arch=$$(docker version --format '{{.Server.Arch}}' | sed 's/^arm$$/armv7/') && [ -n "$$arch" ] && \
		$(MAKE) --no-print-directory dist DIST=bin/image TARGETS=linux/$$arch FORMATS=image
	docker load --input bin/image/*.image.tar

fuzz: ## Fuzz the readers of manifests, reports, tokens and requests, for a minute each
	go test -run '^$$' -fuzz . -fuzztime 1m ./internal/manifest
	go test -run '^$$' -fuzz . -fuzztime 1m ./internal/core/report
	go test -run '^$$' -fuzz . -fuzztime 1m ./internal/identity
	go test -run '^$$' -fuzz . -fuzztime 1m ./services/gateway/proxy/front

simulate: ## Run 10,000 seeded storms over the core (12 minutes)
	go test -count=1 -timeout 30m -run Storm ./internal/core/simulation -seeds 10000

chaos: ## Kill, pause and cut off real servers, Postgres and agents, 100 times (as root; 8 minutes)
	@scripts/test-needs
	PATH="$$PATH:/usr/sbin:/sbin" CI=1 go test -count=1 -v -timeout 60m -run Chaos ./e2e -chaos.rounds 100

bench-lifecycle: ## Measure starts, restarts and failover beside bare Docker and Swarm (as root; 8 minutes)
	@scripts/test-needs
	PATH="$$PATH:/usr/sbin:/sbin" CI=1 go test -run '^$$' -bench Lifecycle -benchtime 1x -timeout 40m ./e2e

bench-network: ## Measure tenant networks: throughput, blocks of ports, caps and memory (as root; 5 minutes)
	@scripts/test-needs
	PATH="$$PATH:/usr/sbin:/sbin" CI=1 go test -run '^$$' -bench Network -benchtime 1x -timeout 30m ./e2e

bench-gateway: ## Measure the proxy beside nginx and Traefik (as root; 5 minutes)
	@scripts/test-needs
	PATH="$$PATH:/usr/sbin:/sbin" CI=1 scripts/with-proxies go test -run '^$$' -bench Gateway -benchtime 1x -timeout 30m ./e2e

bench-tunnel: ## Measure the tunnel beside a direct connection to a Kubernetes API server (as root; 3 minutes)
	@scripts/test-needs
	PATH="$$PATH:/usr/sbin:/sbin" CI=1 scripts/with-kubernetes go test -run '^$$' -bench Tunnel -benchtime 1x -timeout 30m ./e2e

bench-history: ## Measure reads of the past in a log of a million events (1 minute)
	go test -run '^$$' -bench Past -benchtime 1x ./internal/eventlog

bench-reports: ## Time each report view on 30 days of 1,000 nodes (3 minutes, and 5 GiB of disk)
	CI=1 go test -run '^$$' -bench Reports -benchtime 1x -timeout 30m ./services/ingest $(BENCHFLAGS)

bench-placement: ## Measure placement beside kube-scheduler (etcd and Kubernetes' servers on PATH; 15 minutes)
	go build -o bin/ ./cmd/skerry ./e2e/bench
	@scripts/with-kubernetes bin/bench placement $(BENCHFLAGS)

bench-fleet: ## Measure a centre with 1,000 and 10,000 agents (15 minutes, and 12 GiB)
	go build -o bin/ ./cmd/skerry ./e2e/bench
	bin/bench fleet $(BENCHFLAGS)

bench-dashboard: ## Measure the dashboard in Chromium, with 10,000 nodes and 100,000 tasks (3 minutes)
	go build -o bin/ ./cmd/skerry ./e2e/bench
	bin/bench dashboard -postgres off $(BENCHFLAGS)

dashboard-pictures: ## Take screenshots of the dashboard into bin/pictures, and docs/dashboard.png again
	CI=1 scripts/with-kubernetes go test -count=1 -run Pictures ./e2e/dashboard -pictures $(CURDIR)/bin/pictures
	cp bin/pictures/fleet-light.png docs/dashboard.png
