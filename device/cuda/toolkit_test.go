package cuda

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/internal/kernels"
)

func toolkit(t *testing.T) string {
	directory := os.Getenv("MUSTER_TEST_CUDA_TOOLKIT")
	if directory == "" {
		t.Skip("needs NVIDIA's toolkit: run device/cuda/check")
	}
	return directory
}

func runWithInput(t *testing.T, input, program string, args ...string) {
	t.Helper()
	command := exec.Command(program, args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// A name that cuda.h redefines is an old version, which the driver still exports with other arguments.
const assertionHelpers = `
#include <cuda.h>
#include <stddef.h>
#include <string_view>
#include <type_traits>
#include "testdata/host.h"
#define QUOTE(name) #name
#define EXPANDED(name) std::string_view(QUOTE(name))
template <class... A> constexpr int arguments(CUresult (*)(A...)) { return sizeof...(A); }
template <class... A> constexpr bool takesWords(CUresult (*)(A...)) {
  return ((std::is_scalar_v<A> && !std::is_floating_point_v<A> && sizeof(A) <= 8) && ...);
}
`

func TestHeaderAgrees(t *testing.T) {
	include, _ := filepath.Glob(filepath.Join(toolkit(t), "targets", "*", "include"))
	if len(include) != 1 {
		t.Fatalf("the toolkit has the headers %q", include)
	}
	source := assertionHelpers
	assert := func(format string, args ...any) { source += "static_assert(" + fmt.Sprintf(format, args...) + ");\n" }

	for _, f := range functions {
		assert("EXPANDED(%s) == %[1]q && arguments(%[1]s) == %d", f.name, f.arguments)
		if f == cuIpcOpenMemHandle {
			assert("std::is_same_v<decltype(%s), CUresult(CUdeviceptr *, CUipcMemHandle, unsigned)>", f.name)
		} else {
			assert("takesWords(%s)", f.name)
		}
	}

	header, err := os.ReadFile("header.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, constant := range regexp.MustCompile(`(?m)(?:=|^)\s+(\d\w*),?(?: +// )?(.*)`).FindAllStringSubmatch(string(header), -1) {
		assert("%s == %s", constant[2], constant[1])
	}

	for name, typ := range map[string]any{
		"CUresult": result(0), "CUdevice": deviceID(0), "CUpointer_attribute": attribute(0), "CUuuid": uuid{},
		"CUipcMemHandle": ipcHandle{}, "CUdeviceptr": launch{}.dst, "size_t": 0, "Launch": launch{}, "Vector": [vectorSize]byte{},
	} {
		assert("sizeof(%s) == %d", name, reflect.TypeOf(typ).Size())
	}
	for field := range reflect.TypeFor[launch]().Fields() {
		assert("offsetof(Launch, %s) == %d && sizeof(Launch::%[1]s) == %[3]d", field.Name, field.Offset, field.Type.Size())
	}
	t.Logf("%d assertions", strings.Count(source, "static_assert"))
	runWithInput(t, source, "g++", "-std=c++17", "-fsyntax-only", "-isystem", include[0], "-x", "c++", "-")
}

// TestModulesAssemble takes each module as the driver will get it.
func TestModulesAssemble(t *testing.T) {
	ptxas := filepath.Join(toolkit(t), "bin", "ptxas")
	path := filepath.Join(t.TempDir(), "module.ptx")
	for name, ptx := range allModules(t) {
		t.Run(name, func(t *testing.T) {
			if err := os.WriteFile(path, []byte(ptx), 0o600); err != nil {
				t.Fatal(err)
			}
			for _, target := range []string{"sm_60", "sm_90", "sm_120"} {
				runWithInput(t, "", ptxas, "-arch", target, "--warn-on-local-memory-usage", "--warning-as-error", "-o", path+".cubin", path)
			}
		})
	}
}

func allModules(t *testing.T) map[string]string {
	all, err := modules()
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestKernelsAreThoseOfTheHost(t *testing.T) {
	all, used := allModules(t), map[string]bool{}
	for typ := kernels.Bool; typ.Size() > 0; typ++ {
		for op := kernels.Sum; op <= kernels.Xor; op++ {
			if _, err := kernels.For(typ, op); err != nil {
				continue
			}
			name := reduction{typ, op}.kernelName()
			if used[name] = true; all[name] == "" {
				t.Errorf("%v of %v has no kernel %s", op, typ, name)
			}
		}
	}
	if len(used) != len(all) {
		t.Errorf("there are %d kernels, and %d are used", len(all), len(used))
	}
}

// The stand-in runs the source and not the PTX, so it would not show what nvcc's options do.
func TestPTXIsExactAndWide(t *testing.T) {
	// With no rounding mode, the assembler may fuse an add and a multiply.
	inexact := regexp.MustCompile(`\b(fma|mad)\.\S*f\d\d|\.(ftz|approx|full)\b|\b(add|sub|mul)\.f\d\d`)
	wide := regexp.MustCompile(`(?s)ld\.global\.(v4\..32|v2\..64).*st\.global\.(v4\..32|v2\..64)`)
	for name, ptx := range allModules(t) {
		if found := inexact.FindString(ptx); found != "" {
			t.Errorf("%s has %s", name, found)
		}
		if !wide.MatchString(ptx) {
			t.Errorf("%s does not move 16 bytes at a time", name)
		}
	}
}
