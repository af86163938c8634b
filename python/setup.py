"""Builds the engine, from the Go module round this folder, into the package."""

import os
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildWithEngine(build_py):
    def run(self) -> None:
        if shutil.which("go") is None:
            raise SystemExit("building muster from source needs Go 1.26 and a C compiler; a wheel needs neither")
        super().run()
        library = Path(self.build_lib, "muster", "libmuster.so").resolve()
        command = ["go", "build", "-buildmode=c-shared", "-buildvcs=false", "-ldflags=-s -w", "-o", str(library), "./bridge"]
        subprocess.run(command, cwd=Path(__file__).parent, env=os.environ | {"CGO_ENABLED": "1"}, check=True)
        library.with_suffix(".h").unlink()


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


class Native(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(distclass=Native, cmdclass={"build_py": BuildWithEngine, "bdist_wheel": WheelForAnyPython})
