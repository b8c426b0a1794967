version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - mirror
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback # deferred, it fails after every commit
        - (*github.com/inorder/inorder/saga.Tx).Emit # a refused event fails the step anyway
    exhaustive:
      default-signifies-exhaustive: true
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling # Close, Flush, printing, os.Remove
    rules:
      # Handlers and test doubles keep their parameters' names, for the reader.
      - linters: [revive]
        text: unused-parameter
      # Test helpers take t before the context.
      - path: _test\.go
        linters: [revive]
        text: context-as-argument

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/inorder/inorder]
  exclusions:
    paths: [examples/quickstart/main.go] # The README's program keeps its imports in two groups.

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
