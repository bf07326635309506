# shellcheck shell=bash
# Fetches what the tests use into the cache. Needs $checkout and host.sh.

: "${checkout:?}" "${cache:?}"
tools=$cache/test

test_packages=(
    clang clang-tidy libclang-rt-dev libcmocka-dev shellcheck
    curl git iproute2 openssl procps python3-venv kmod cpio systemd xz-utils
)
case $(uname -m) in
aarch64) test_packages+=(qemu-system-arm) ;;
*) test_packages+=(qemu-system-x86) ;;
esac

# refresh NAME INPUT: runs fetch_NAME if the file INPUT has changed since it last did, or a day has passed.
refresh() {
    local stamp=$tools/$1.stamp
    if ! cmp -s "$2" "$stamp" || [[ -z $(find "$stamp" -mtime 0) ]]; then
        say "Fetching the tests' $1"
        "fetch_$1"
        cp "$2" "$stamp"
    fi
}

# The distribution's Python lies under /usr, where other accounts and the emulated host can run it.
fetch_venv() {
    /usr/bin/python3 -m venv "$tools/venv"
    "$tools/venv/bin/pip" install --quiet --upgrade -r "$checkout/tests/requirements.txt"
}

# clang-format's output changes between releases. Debian 13 lacks 14, so there it comes from PyPI.
provide_clang_format() {
    [[ ! -x $tools/clang-format ]] || return 0
    if is_available clang-format-14; then
        install_packages clang-format-14
        ln -sfn /usr/bin/clang-format-14 "$tools/clang-format"
    else
        "$tools/venv/bin/pip" install --quiet 'clang-format==14.0.6'
        ln -sfn venv/bin/clang-format "$tools/clang-format"
    fi
}

is_recent_node() {
    "$1" -e 'const [major, minor] = process.versions.node.split(".").map(Number);
             process.exit(major * 1000 + minor >= 22019 ? 0 : 1)' 2>/dev/null
}

# Leaves Node 22.19 or later in $tools/node/bin. On an older one npm silently picks an old e2b.
provide_node() {
    local folder=$tools/node
    if ! is_recent_node "$folder/bin/node"; then
        say "Fetching Node"
        rm -rf "$folder"
        if is_recent_node node; then
            mkdir -p "$folder/bin"
            ln -s "$(node -p process.execPath)" "$folder/bin/node"
        elif command -v micromamba >/dev/null; then
            micromamba create --quiet --yes --prefix "$folder" --channel conda-forge 'nodejs>=22.19'
        else
            command -v npm >/dev/null || install_packages npm
            npm install --global --prefix "$folder" --ignore-scripts=false --no-audit --no-fund node@24
        fi
        is_recent_node "$folder/bin/node" || die "found no Node 22.19 or later"
    fi
    [[ -e $folder/bin/npm ]] || command -v npm >/dev/null || install_packages npm
}

recent_npm() {
    PATH=$tools/node/bin:$PATH npm --no-audit --no-fund --no-update-notifier --loglevel=error "$@"
}

fetch_js() {
    install -D -m 0644 "$checkout/tests/js/package.json" "$tools/js/package.json"
    recent_npm --prefix "$tools/js" --no-package-lock --engine-strict update
}

# Real packages, for installing in a sandbox that has no network.
fetch_packages() {
    local work=$tools/packages.new
    rm -rf "$work"
    mkdir -p "$work/packages"
    "$tools/venv/bin/pip" download --quiet --no-deps --only-binary :all: --dest "$work/packages" \
        cowsay packaging pip six
    recent_npm pack --pack-destination "$work/packages" semver >/dev/null
    # shellcheck disable=SC2016
    (
        # shellcheck source=images/mirror.sh
        source "$checkout/images/mirror.sh"
        debian_bootstrap --quiet --variant=extract --include=hello \
            --extract-hook='cp "$1"/var/cache/apt/archives/hello_*.deb "$1/../packages"' -- "$work/root"
    )
    rm -rf "$tools/packages"
    mv "$work/packages" "$tools/packages"
    rm -rf --one-file-system "$work"
}

provide_images() {
    local file
    BERM_STATE=$tools "$checkout/images/build" base
    BERM_STATE=$tools "$checkout/images/build" "$checkout/tests/images/workloads"
    for file in "$tools"/images/*.ext4; do
        grep -q "$(basename "$file" .ext4)" "$tools"/images/*.json || rm "$file"
    done
}

# Runs of other checkouts share the cache.
with_tools_locked() {
    local lock
    mkdir -p "$tools"
    exec {lock}>"$tools/lock"
    flock "$lock"
    "$1"
    exec {lock}>&-
}

provide_tools() {
    install_packages "${test_packages[@]}"
    refresh venv "$checkout/tests/requirements.txt"
    provide_clang_format
}

# What only the end-to-end tests need.
provide_sandbox_tools() {
    create_accounts
    provide_node
    refresh js "$checkout/tests/js/package.json"
    refresh packages "$checkout/scripts/lib/test-tools.sh"
    provide_images
}
