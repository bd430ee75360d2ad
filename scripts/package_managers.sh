# Sourced by the other scripts. Each from_* function fails if its package manager is missing.

TOOLS="$PWD/.tools"

has() {
    command -v "$1" >/dev/null
}

# from_conda_forge FOLDER PACKAGE installs into .tools/FOLDER.
from_conda_forge() {
    for conda in micromamba mamba conda; do
        if has "$conda"; then
            "$conda" create --quiet --yes --prefix "$TOOLS/$1" --override-channels --channel conda-forge "$2"
            return
        fi
    done
    return 1
}

from_debian() {
    has apt-get || return 1
    as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$1"
}

from_homebrew() {
    has brew && brew install "$@"
}
