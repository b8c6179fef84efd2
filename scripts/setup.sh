# shellcheck shell=bash
# Sourced by the other scripts: finds the project, and installs what is missing.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${CARGO_TARGET_DIR:-$project/target}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
  echo "installing: $*"
  if command -v apt-get >/dev/null; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
  elif command -v dnf >/dev/null; then
    as_root dnf install -y "$@"
  elif command -v pacman >/dev/null; then
    as_root pacman -S --needed --noconfirm "${@/#python3/python}"
  elif command -v zypper >/dev/null; then
    as_root zypper --non-interactive install "$@"
  elif command -v apk >/dev/null; then
    as_root apk add "$@"
  else
    echo "no known package manager here; please install them and run this again"
    return 1
  fi
} >&2 </dev/null

# need PROGRAM[:PACKAGE]...
need() {
  local wanted missing=()
  for wanted in "$@"; do
    command -v "${wanted%%:*}" >/dev/null || missing+=("${wanted##*:}")
  done
  [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

need_basics() {
  command -v cargo >/dev/null || PATH=$HOME/.cargo/bin:$PATH
  need strace python3 cc:gcc
}

# What it takes to install and run published servers.
need_runtimes() {
  need git node:nodejs npm
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
}

# What the dashboard's tests drive.
need_browser_and_database() {
  command -v chromedriver >/dev/null || install_packages chromium chromium-driver
  command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || install_packages postgresql
}

build_release() {
  cargo build --release --locked --manifest-path "$project/Cargo.toml" --target-dir "$build" >&2 </dev/null
}
