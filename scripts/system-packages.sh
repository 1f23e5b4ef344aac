#!/bin/sh
# Installs what Terrarium needs from the system and is missing, after saying so.
# $1 is the Python to use. With a second argument, also what the tests need.
set -eu
python=${1:-python3}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
    echo "Terrarium needs Python 3.11 or newer: name one with make PYTHON=python3.12" >&2
    exit 2
}
[ "$(uname)" = Linux ] || exit 0 # Elsewhere the sandbox is Docker.

if command -v apt-get >/dev/null; then
    install="apt-get update -qq && apt-get install -y -qq --no-install-recommends"
    openmp=libgomp1 system_python=python3 compiler=g++
elif command -v dnf >/dev/null; then
    install="dnf install -y -q" openmp=libgomp system_python=python3 compiler=gcc-c++
elif command -v zypper >/dev/null; then
    install="zypper --non-interactive install" openmp=libgomp1 system_python=python3 compiler=gcc-c++
elif command -v pacman >/dev/null; then
    install="pacman -S --noconfirm --needed" openmp=gcc-libs system_python=python compiler=gcc
else
    install="" openmp=libgomp system_python=python3 compiler=g++
fi

missing=""
command -v bwrap >/dev/null || missing="$missing bubblewrap"
[ -x /usr/bin/python3 ] || [ -x /usr/local/bin/python3 ] || missing="$missing $system_python"
"$python" -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null || missing="$missing $openmp"
"$python" -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
if [ $# -gt 1 ]; then
    command -v g++ >/dev/null || missing="$missing $compiler"
    for program in curl git; do command -v $program >/dev/null || missing="$missing $program"; done
fi
[ -n "$missing" ] || exit 0

if [ -z "$install" ]; then
    echo "Install these with your package manager, then run this again:$missing" >&2
    exit 2
fi
echo "Installing system packages, as root:$missing"
if [ "$(id -u)" = 0 ]; then sh -c "$install$missing"; else sudo sh -c "$install$missing"; fi
