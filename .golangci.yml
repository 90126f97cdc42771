version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - wastedassign
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: unreachable-code
        - name: unused-parameter
        - name: waitgroup-by-value
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After)$
          msg: the core takes the time as an argument
    # Imports point down the list in docs/architecture.md.
    depguard:
      rules:
        schemas:
          files: ["**/schemas/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        client:
          files: ["**/client/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/skerry-edge/skerry/schemas]
        core:
          files: ["**/internal/core/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/skerry-edge/skerry/internal/core
            - github.com/skerry-edge/skerry/policies
            - github.com/skerry-edge/skerry/schemas
            - github.com/distribution/reference
            - github.com/open-policy-agent/opa
            - github.com/robfig/cron/v3
            - go.yaml.in/yaml/v3
            - gopkg.in/evanphx/json-patch.v4
            - k8s.io/apimachinery
        services-and-below:
          files:
            - $all
            - "!$test"
            - "!**/cmd/**"
            - "!**/internal/agentcli/**"
            - "!**/internal/cli/**"
            - "!**/internal/server/**"
            - "!**/e2e/bench/**"
            - "!**/services/gateway/**"
            - "!**/services/tunnel/**"
          deny: &above
            - pkg: github.com/skerry-edge/skerry/services
              desc: services meet on the streams, and only the wiring imports them
            - pkg: github.com/skerry-edge/skerry/internal/server
              desc: nothing below imports the wiring
            - pkg: github.com/skerry-edge/skerry/internal/cli
              desc: nothing below imports the command line
        gateway:
          files: ["**/services/gateway/**", "!$test"]
          list-mode: lax
          allow: [github.com/skerry-edge/skerry/services/gateway]
          deny: *above
        tunnel:
          files: ["**/services/tunnel/**", "!$test"]
          list-mode: lax
          allow: [github.com/skerry-edge/skerry/services/tunnel]
          deny: *above
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: internal/core/

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
