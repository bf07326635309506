# shellcheck shell=bash
# Runs mmdebstrap for the guests' Debian release, through this machine's mirror and proxy.

debian_suite=trixie

# host_mirror LABEL SUFFIX: the address of the archive with that label. Labels are known only after
# `apt-get update`; failing that, take whichever archive serves this machine's release with SUFFIX.
# shellcheck disable=SC2016
host_mirror() {
    local codename uri
    grep -qx ID=debian /etc/os-release || return 0
    codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    {
        apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Label: $1"
        apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $codename$2"
    } | while read -r uri; do
        case $uri in
        http://* | https://*) echo "$uri" ;;
        mirror+file:*) grep -Eo '^https?://[^[:space:]]+' "${uri#mirror+file:}" || true ;;
        esac
    done | sed -n 1p
}

# Prints sources.list lines, or nothing to leave the choice to mmdebstrap.
debian_sources() {
    local main=${BERM_DEBIAN_MIRROR:-} security=
    local deb='deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
    if [[ -z $main ]]; then
        main=$(host_mirror Debian -updates)
        security=$(host_mirror Debian-Security -security)
    fi
    [[ -n $main ]] || return 0
    echo "$deb $main $debian_suite main"
    echo "$deb $main $debian_suite-updates main"
    [[ -z $security ]] || echo "$deb $security $debian_suite-security main"
}

# debian_bootstrap OPTION... -- TARGET
debian_bootstrap() {
    local sources proxies variable environment=("PATH=$PATH" "TERM=${TERM:-dumb}")
    mapfile -t sources < <(debian_sources)
    mapfile -t proxies < <(apt-config dump | sed -En 's/^Acquire::https?::Proxy[^ ]* ".+";$/--aptopt=&/Ip')
    for variable in http_proxy https_proxy no_proxy; do
        [[ -z ${!variable:-} ]] || environment+=("$variable=${!variable}")
    done
    env -i "${environment[@]}" mmdebstrap --mode=root --format=directory --aptopt='Acquire::Retries "3"' \
        "${proxies[@]}" "${@:1:$#-1}" "$debian_suite" "${@: -1}" "${sources[@]}" </dev/null
}
