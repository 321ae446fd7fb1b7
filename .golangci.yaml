version: "2"
run:
  build-tags: [integration, e2e, kernel, bench]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  exclusions:
    generated: strict
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/intelgpudra/intel-gpu-dra]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
