# shellcheck shell=bash
# Prepares this machine to build and run berm. Shared by scripts/quickstart and scripts/test.

cache=$(realpath -m "${BERM_CACHE:-/var/cache/berm}")

# Of a|b, the first that the distribution has is installed.
packages=(
    gcc libc6-dev meson ninja-build pkgconf
    libc-ares-dev libevent-dev libjansson-dev 'libllhttp-dev|node-llhttp' libseccomp-dev libsqlite3-dev libssl-dev
    libmd-dev libmnl-dev libyaml-dev zlib1g-dev
    ca-certificates debian-archive-keyring e2fsprogs gpg jq mmdebstrap mount patch sudo
)

say() {
    printf '\n==> %s\n' "$*"
}

die() {
    echo "scripts/${0##*/}: $*" >&2
    exit 1
}

check_host() {
    local major minor
    ((EUID == 0)) || die "this needs root: run sudo $0"
    IFS=. read -r major minor _ < <(uname -r)
    ((major * 1000 + ${minor%%[!0-9]*} >= 5019)) || die "berm needs Linux 5.19 or later, and this is $(uname -r)"
    command -v apt-get >/dev/null || die "this installs packages with apt: use Debian 12 or 13, or Ubuntu 24.04"
}

any_installed() {
    [[ $(dpkg-query -W -f '<${db:Status-Status}>' "$@" 2>/dev/null) == *'<installed>'* ]]
}

is_available() {
    [[ $(LC_ALL=C apt-cache policy "$1") == *'Candidate: '[0-9]* ]]
}

first_available() {
    local package
    for package; do
        if is_available "$package"; then
            echo "$package"
            return
        fi
    done
    die "apt offers no package $*"
}

# Installs those of $packages, and of the arguments, that are missing.
install_packages() {
    local entry choices missing=() chosen=()
    for entry in "${packages[@]}" "$@"; do
        IFS='|' read -ra choices <<<"$entry"
        any_installed "${choices[@]}" || missing+=("$entry")
    done
    ((${#missing[@]} > 0)) || return 0

    say "Installing packages"
    # One broken third-party source fails the update, and need not stop us.
    apt-get update -qq || echo "Going on with the package lists that apt has" >&2
    for entry in "${missing[@]}"; do
        IFS='|' read -ra choices <<<"$entry"
        chosen+=("$(first_available "${choices[@]}")")
    done
    DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends -o DPkg::Lock::Timeout=300 \
        "${chosen[@]}" </dev/null
}

# The group berm owns the admin socket. The server's and the gateway's accounts stay out of it.
create_accounts() {
    local name
    getent group berm >/dev/null || groupadd --system berm
    for name in berm-server berm-gateway; do
        getent group $name >/dev/null || groupadd --system $name
        getent passwd $name >/dev/null ||
            useradd --system --gid $name --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin $name
    done
}

# Where a checkout is built: outside it, so that root leaves no file there, and where berm-server can reach.
builds_of() {
    echo "$cache/builds/$(sha256sum <<<"$1" | cut -c1-12)"
}

# configure SOURCE BUILD OPTION...: does nothing if BUILD already has these options.
configure() {
    local source=$1 build=$2 log
    shift 2
    [[ ! -f $build/options || $(<"$build/options") != "$*" ]] || return 0
    rm -rf "$build"
    if ! log=$(meson setup "$build" "$source" "$@" 2>&1); then
        echo "$log" >&2
        return 1
    fi
    echo "$*" >"$build/options"
}
