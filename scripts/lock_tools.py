"""Solve the conda-forge environments afresh and rewrite their locks in model/q8mm/tools/locks/."""

import argparse
import asyncio
import json

import rattler

from q8mm.tools.conda import GLIBC, LOCKS

CHANNEL = "conda-forge"
ENVIRONMENTS = {
    "verilator": [
        "verilator 5.052.*",
        "gxx_impl_linux-64 16.2.*",
        f"sysroot_linux-64 {GLIBC}.*",
        "make",
        "ccache",
        "zlib",
        "lz4-c",
    ],
    "llama": ["llama.cpp ==9222 cpu*"],
    "whisper": ["whisper.cpp ==1.8.3 h*"],  # The CPU build has no variant in its name.
    "yosys": ["yosys 0.69.*"],
    "iverilog": ["iverilog 13.*"],
}


async def lock(name: str) -> None:
    machine = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(package), rattler.Version(version), rattler.BuildString("0")
        )
        for package, version in (("__unix", "0"), ("__linux", "4.18"), ("__glibc", GLIBC))
    ]
    records = await rattler.solve(
        [CHANNEL], ENVIRONMENTS[name], platforms=["linux-64", "noarch"], virtual_packages=machine
    )
    rows = [
        json.dumps(
            {
                "name": record.name.normalized,
                "version": str(record.version),
                "build": str(record.build),
                "subdir": record.subdir,
                "extension": ".conda" if record.file_name.endswith(".conda") else ".tar.bz2",
                "noarch_python": record.noarch.python,
                "size": record.size,
                "sha256": (record.sha256 or b"").hex(),
            }
        )
        for record in sorted(records, key=lambda record: record.name.normalized)
    ]
    packages = ",\n".join(f"  {row}" for row in rows)
    (LOCKS / f"{name}.json").write_text(f'{{"channel": "{CHANNEL}", "packages": [\n{packages}\n]}}\n')
    print(f"{name}: {len(records)} packages, {sum(record.size or 0 for record in records) / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["all", *ENVIRONMENTS], nargs="?", default="all")
    chosen = parser.parse_args().name
    for name in ENVIRONMENTS if chosen == "all" else [chosen]:
        asyncio.run(lock(name))


if __name__ == "__main__":
    main()
