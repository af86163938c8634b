version: "2"
linters:
  enable:
    - errorlint
    - misspell
    - unparam
  exclusions:
    rules:
      # Raw system calls return bare errnos, and crypto/tls a bare io.EOF.
      - path: internal/transport/(rings|stream)\.go
        linters: [errorlint]
formatters:
  enable:
    - gofmt
issues:
  max-same-issues: 0
