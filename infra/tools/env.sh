# shellcheck shell=bash
# Defines the functions that install pinned tools under target/tools, and points AWS clients at a closed loopback port.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
export HEADSYNC_TOOLS="$PWD/target/tools"

# install_pinned NAME (pip | npm) installs the packages in infra/tools/NAME.txt, unless they are already installed.
install_pinned() {
  local list="infra/tools/$1.txt" install_directory="$HEADSYNC_TOOLS/$1"
  cmp -s "$list" "$install_directory/installed" && return
  echo "Installing $list" >&2
  if [[ $2 == pip ]]; then
    python3 -m venv "$install_directory"
    # Python compiles each module at its first import, and most of these modules are never imported.
    "$install_directory/bin/pip" install --quiet --no-compile --requirement "$list"
  else
    xargs npm install --silent --prefix "$install_directory" <"$list"
  fi
  cp "$list" "$install_directory/installed"
}

# install_conda NAME VERSION installs the program NAME from conda-forge in target/tools/NAME, unless it is there.
install_conda() {
  local install_directory="$HEADSYNC_TOOLS/$1"
  compgen -G "$install_directory/conda-meta/$1-$2-*.json" >/dev/null && return
  echo "Installing $1 $2" >&2
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$install_directory" --override-channels --channel conda-forge "$1=$2"
  else
    install_pinned conda pip
    "$HEADSYNC_TOOLS/conda/bin/python" infra/tools/install_conda.py "$1==$2" "$install_directory"
  fi
}

# SAM and the emulator pin different releases of botocore, so each has its own environment.
install_stack_tools() {
  install_pinned sam pip
  install_pinned emulator pip
}

run_as_root() {
  if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi
}

# install_debian PROGRAM[=PACKAGE]… installs each missing PROGRAM. PACKAGE defaults to the program's name.
install_debian() {
  local program
  for program; do
    command -v "${program%=*}" >/dev/null && continue
    echo "Installing $program" >&2
    run_as_root apt-get update -qq
    run_as_root apt-get install -qq --yes --no-install-recommends "${program#*=}" >/dev/null
  done
}

# unpack_debian PACKAGE VERSION extracts PACKAGE in target/tools/PACKAGE, which unlike an installation starts no service.
# VERSION is the upstream version, because Debian removes a revision when it publishes the next.
unpack_debian() {
  local install_directory="$HEADSYNC_TOOLS/$1"
  [[ -e $install_directory/installed-$2 ]] && return
  echo "Installing $1 $2" >&2
  apt-cache show "$1" &>/dev/null || run_as_root apt-get update -qq
  rm -rf "${install_directory:?}" && mkdir -p "$install_directory"
  (cd "$install_directory" && apt-get download -qq "$1=$2*")
  dpkg-deb --extract "$install_directory"/*.deb "$install_directory"
  rm "$install_directory"/*.deb
  touch "$install_directory/installed-$2"
}

if [[ ! $(node --version 2>/dev/null) =~ ^v([0-9]+) ]] || ((BASH_REMATCH[1] < 26)); then
  echo "These scripts require Node.js 26 or later on the PATH" >&2
  exit 1
fi

export PATH="$HEADSYNC_TOOLS/sam/bin:$PATH"

# The tools are installed without bytecode, so Python must be able to cache it.
unset PYTHONDONTWRITEBYTECODE

unset AWS_PROFILE AWS_SESSION_TOKEN
export AWS_ENDPOINT_URL=http://127.0.0.1:9 AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test
export AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true SAM_CLI_TELEMETRY=0
