#!/bin/sh
# Install the package as a user would, from a wheel and then from a git URL, and run the main job on each.
set -eu
cd "$(dirname "$0")/.."
make --silent .venv/installed
checkout=$PWD

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM

# `build` makes the wheel from the sdist, which tests both.
.venv/bin/python -m build --quiet --outdir "$scratch/dist"

# The same files as the wheel has, whether or not they are committed.
snapshot() { git --git-dir="$scratch/q8mm.git" --work-tree=. -c user.name=gate -c user.email=gate@localhost "$@"; }
git init --quiet --bare --initial-branch=main "$scratch/q8mm.git"
snapshot add --all
snapshot commit --quiet --no-gpg-sign --no-verify --message "Snapshot for the gate"

# The space is on purpose: make and conda's scripts cannot take one, and we must.
mkdir "$scratch/a b"
cd "$scratch/a b"
unset PYTHONPATH
"$checkout/.venv/bin/python" -m venv venv

main_job() {
    venv/bin/python "$checkout/ci/installed_job.py"
    venv/bin/q8mm-sim --config tiny --test smoke
    rm -rf my_unit
    venv/bin/q8mm-sim --example my_unit
    venv/bin/q8mm-sim --rtl my_unit/unit.f --test smoke,my_unit/test_my_unit.py
    (cd my_unit && ../venv/bin/python -m pytest --quiet)
}

echo "Installing from a wheel"
set -- "$scratch"/dist/*.whl
venv/bin/python -m pip install --quiet --no-compile "$1[tb]"
venv/bin/q8mm doctor
main_job

echo "Installing from a git URL"
venv/bin/python -m pip uninstall --quiet --yes q8mm
venv/bin/python -m pip install --quiet --no-compile "git+file://$scratch/q8mm.git"  # The extra's packages are still there.
main_job
