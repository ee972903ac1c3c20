version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    # Imports point one way: see docs/architecture.md.
    depguard:
      rules:
        pure:
          files: ["**/requeue/*.go", "**/charging/*.go", "**/charging/project/*.go", "**/simulate/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/reprise/reprise/catalog$
            - github.com/reprise/reprise/charging$
            - github.com/reprise/reprise/charging/project$
            - github.com/reprise/reprise/requeue$
            - github.com/reprise/reprise/internal/sheet$
            - github.com/sethvargo/go-retry
            - github.com/shopspring/decimal
            - golang.org/x/sync
        foundations:
          files: ["**/catalog/*.go", "**/checkpoint/**/*.go", "**/checkpoint/*.go", "!**/bench/**", "!$test"]
          list-mode: lax
          allow: [github.com/reprise/reprise/checkpoint, github.com/reprise/reprise/internal]
          deny: [{pkg: github.com/reprise/reprise, desc: the catalog and the checkpoint library stand alone}]
        domain:
          files: ["**/events/**", "**/records/**", "**/scheduler/**", "**/charging/**", "**/health/**", "**/limits/**", "!$test"]
          deny:
            - {pkg: github.com/reprise/reprise/api, desc: &upward a domain package does not know who uses it}
            - {pkg: github.com/reprise/reprise/agent, desc: *upward}
            - {pkg: github.com/reprise/reprise/connect, desc: *upward}
            - {pkg: github.com/reprise/reprise/functions, desc: *upward}
            - {pkg: github.com/reprise/reprise/local, desc: *upward}
            - {pkg: github.com/reprise/reprise/portal, desc: *upward}
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
