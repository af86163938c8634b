package sim

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"unicode"
)

const module = "github.com/muster/muster"

// libraries are the packages that lie between a program and the scheduler.
var libraries = []string{module + ".", module + "/actors.", module + "/sim.", "sync.", "runtime.", "iter."}

// whereabouts names the function that the running program has called, and the place of that call.
func whereabouts() (call, place string) {
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		name := strings.TrimSuffix(frame.Function, "[...]")
		if !slices.ContainsFunc(libraries, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return call, fmt.Sprintf(", at %s:%d", path.Base(frame.File), frame.Line)
		}
		if strings.HasPrefix(name, module) && unicode.IsUpper(rune(name[strings.LastIndex(name, ".")+1])) {
			call = path.Base(name)
		}
	}
	return call, ""
}
