version: v2
plugins:
  - local: [go, tool, -modfile=../tools/buf.mod, protoc-gen-go]
    out: .
    opt: module=github.com/muster/muster/messages
