"""Finding Verilator, and an environment in which its builds work."""

import os
import platform
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from q8mm.errors import BuildError, ToolError
from q8mm.tools import conda
from q8mm.tools.cache import cache_dir, digest
from q8mm.tools.process import run

OLDEST_VERSION = "5.050"  # 5.046 cannot assign '{default: ...} to our arrays of arrays.
_PINNED_CXX = "x86_64-conda-linux-gnu-c++"

# Make, the compiler and Perl read these. They would change a build without changing its cache key.
_BUILD_VARIABLES = re.compile(
    r"(GNU)?MAKEFLAGS|MFLAGS|MAKE|MAKELEVEL|MAKEFILES|MAKEOVERRIDES"
    r"|(USER_)?(CPPFLAGS|CXXFLAGS|LDFLAGS|LDLIBS)|LIBS|OPT|OBJCACHE|VERILATOR_(BIN|TEST_FLAGS)"
)
# These point at another installation. They are the user's to set for their own Verilator.
_SEARCH_VARIABLES = re.compile(
    r"VERILATOR_ROOT|CPATH|C(PLUS)?_INCLUDE_PATH|LIBRARY_PATH|GCC_EXEC_PREFIX|COMPILER_PATH|PERL5?(LIB|OPT)"
)


@dataclass(frozen=True)
class Verilator:
    """A Verilator and its C++ compiler. Run both, and make, under `env`."""

    executable: Path
    version: str
    cxx: str
    cflags: tuple[str, ...]  # With `ldflags`, what FST tracing needs.
    ldflags: tuple[str, ...]
    identity: str  # For cache keys.
    env: dict[str, str] = field(repr=False, compare=False)
    pinned: bool = False

    def known(self, *options: str) -> list[str]:
        """Those of these options that it takes, as words. They tune speed, and older releases lack some."""
        return [word for option in options if self._takes(self.executable, option) for word in option.split()]

    def known_to_compiler(self, *options: str) -> list[str]:
        return [
            option for option in options if self._takes(self.cxx, f"{option} -Werror -E -x c++ {os.devnull}")
        ]

    def _takes(self, program: Path | str, words: str) -> bool:
        if self.pinned:
            return True
        try:
            ending = ["--version"] if program == self.executable else []
            run([program, *words.split(), *ending], env=self.env, what="trying an option")
        except BuildError:
            return False
        return True


def is_pinned() -> bool:
    """Whether `find_verilator` gives the pinned Verilator, and not one of the user's."""
    return not os.environ.get("Q8MM_VERILATOR") and conda.is_supported()


def find_verilator() -> Verilator:
    """The Verilator named by `Q8MM_VERILATOR`; else the pinned one, installed on first use; else PATH's."""
    return _pinned() if is_pinned() else _installed(os.environ.get("Q8MM_VERILATOR") or "verilator")


def cpu_identity() -> str:
    """What `-march=native` depends on, for cache keys: machines may share a home folder."""
    try:
        with Path("/proc/cpuinfo").open() as lines:
            wanted = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU impl", "CPU part", "isa")
            first_core = iter(lambda: lines.readline().strip(), "")
            facts = [line for line in first_core if line.startswith(wanted)]
    except OSError:
        facts = []
    return digest(platform.machine(), *(facts or [platform.node()]))


def _pinned() -> Verilator:
    prefix = conda.environment("verilator")
    lock = conda.read_lock("verilator")
    env = {k: v for k, v in _environment(prefix / "bin").items() if not _SEARCH_VARIABLES.fullmatch(k)}
    # Left alone, the `verilator` script resolves links and hands the real path to the shell and to make.
    env["VERILATOR_ROOT"] = str(prefix / "share" / "verilator")
    env["VERILATOR_BIN"] = str(prefix / "bin" / "verilator_bin")
    return Verilator(
        executable=prefix / "bin" / "verilator",
        version=lock.version,
        cxx=str(prefix / "bin" / _PINNED_CXX),
        cflags=(f"-I{prefix}/include",),
        ldflags=(f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"),
        identity=digest(lock.identity, str(prefix)),  # What it builds loads libraries from the prefix.
        env=env,
        pinned=True,
    )


def _installed(name: str) -> Verilator:
    advice = f"set Q8MM_VERILATOR to the `verilator` program of release {OLDEST_VERSION} or newer"
    found = shutil.which(Path(name).expanduser())
    if found is None:
        raise ToolError(f"cannot find the program {name!r}: {advice}")
    executable = Path(found).absolute()
    env = _environment(executable.parent)
    try:
        banner = run([executable, "--version"], env=env, what=f"running {executable}")
        match = re.search(r"^Verilator (\d+\.\d+)", banner, re.MULTILINE)
        if match is None:
            raise ToolError(f"{executable} is not Verilator: {advice}")
        if float(match[1]) < float(OLDEST_VERSION):
            raise ToolError(f"{executable} is Verilator {match[1]}, which is too old: {advice}")
        root = run([executable, "--getenv", "VERILATOR_ROOT"], env=env, what=f"running {executable}")
        cxx = _configured_compiler(Path(root.splitlines()[-1]), env)
        compiler = run([cxx, "--version"], env=env, what=f"running {cxx}")
    except BuildError as error:
        raise ToolError(str(error)) from error
    # A package manager's prefix (conda, Homebrew) holds zlib and lz4 where the compiler does not look.
    prefix = executable.parent.parent
    has_lz4 = prefix != Path("/usr") and (prefix / "include" / "lz4.h").exists()
    return Verilator(
        executable=executable,
        version=match[1],
        cxx=cxx,
        cflags=(f"-I{prefix}/include",) if has_lz4 else (),
        ldflags=(f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib") if has_lz4 else (),
        identity=digest(str(executable), banner, compiler),
        env=env,
    )


def _configured_compiler(root: Path, env: dict[str, str]) -> str:
    """The compiler that Verilator's makefiles call, which was chosen when Verilator was built."""
    makefile = root / "include" / "verilated.mk"
    match = re.search(r"^CXX *\??= *(\S+)", makefile.read_text(), re.MULTILINE) if makefile.exists() else None
    if match is None:
        raise ToolError(f"{makefile} is missing or names no compiler: reinstall Verilator")
    for program in ("make", match[1]):
        if shutil.which(program, path=env["PATH"]) is None:
            raise ToolError(f"Verilator needs {program}, which is not on PATH: install it")
    return str(shutil.which(match[1], path=env["PATH"]))


def _environment(programs: Path) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not _BUILD_VARIABLES.fullmatch(name)}
    env["PATH"] = f"{programs}{os.pathsep}{env.get('PATH', os.defpath)}"
    env["Q8MM_CACHE"] = str(cache_dir())  # A relative one would move with the working folder.
    # cocotb sets PYTHONHOME, which would stop the Python that Verilator's makefile calls.
    env["MAKEFLAGS"] = r"PYTHON3=python3\ -E"
    if shutil.which("ccache", path=env["PATH"]):
        env["OBJCACHE"] = "ccache"
        env["CCACHE_DIR"] = str(cache_dir() / "ccache")
        env["CCACHE_MAXSIZE"] = "2G"
        env["CCACHE_NOHASHDIR"] = "1"  # Each build has a folder of its own.
    return env
