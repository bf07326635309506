# shellcheck shell=bash
# The demonstrations that end scripts/quickstart. Each stops it unless the sandbox ends as it should.

berm_run() {
    runuser -u "$demo_user" -- env -i -C / PATH=/usr/local/bin:/usr/bin:/bin berm run "$@" </dev/null
}

# expect STATUS PATTERN ARGUMENT...: runs a sandbox, which must exit with STATUS and print PATTERN.
expect() {
    local wanted=$1 pattern=$2 status=0 output
    shift 2
    output=$(berm_run "$@" 2>&1) || status=$?
    echo "    ${output//$'\n'/$'\n'    }"
    ((status == wanted)) || die "that should have ended with status $wanted, not $status"
    grep -Eq "$pattern" <<<"$output" || die "that should have printed /$pattern/"
    echo "    (exit status $status)"
}

demo_python() {
    say "A Python program"
    expect 0 '^9592 primes' -- python -c '
import getpass, platform, sqlite3

LIMIT = 100_000
composite = {multiple for n in range(2, 317) for multiple in range(n * n, LIMIT, n)}
db = sqlite3.connect("primes.db")
db.execute("create table primes (n)")
db.executemany("insert into primes values (?)", ((n,) for n in range(2, LIMIT) if n not in composite))
count, largest = db.execute("select count(*), max(n) from primes").fetchone()
print(f"{count} primes below {LIMIT}, the largest {largest}")
print(f"Python {platform.python_version()}, as {getpass.getuser()} on {platform.node()}")'
}

# shellcheck disable=SC2016
demo_destruction() {
    say "sudo rm -rf --no-preserve-root /"
    expect 0 '^Gone: ' --policy "$demo_policy" -- bash -c '
        # The marker is readable by all on the host, so only a sandbox can fail to see it.
        if [[ ${E2B_SANDBOX-} != true || -e $1 ]]; then
            echo "This is not a sandbox; nothing was removed."
            exit 1
        fi
        echo "This is a sandbox: the marker on the host is out of sight."
        sudo rm -rf --no-preserve-root / 2>&-
        [[ ! -e /usr/bin/python3 && ! -e /etc/passwd ]] && echo "Gone: its own /usr and /etc."' bash "$demo_marker"
    [[ -e $demo_marker ]] || die "the marker $demo_marker has vanished from the host"
    echo "    The host still has its files."
    expect 0 whole -- python -c 'print("The next sandbox is whole.")'
}

demo_loop() {
    say "A runaway loop, with --timeout 2s"
    expect 124 'killed: ' --policy "$demo_policy" --timeout 2s -- python -c 'while True: pass'
}

demo_memory() {
    say "A memory hog, under a policy that allows 256 MiB"
    expect 137 'killed: memory limit' --policy "$demo_policy" -- python -c '
hoard = [b"x" * 2**20 for _ in range(1024)]'
}

# run_demos USER
run_demos() {
    demo_user=$1
    demo_policy=quickstart-$$
    demo_marker=$(mktemp /tmp/berm-marker.XXXXXX)
    trap 'rm -f "$demo_marker" "/etc/berm/policies/$demo_policy.yaml"' EXIT
    chmod 0644 "$demo_marker"
    # The default memory limit is more than a small host has.
    printf 'version: 1\nlimits:\n  memory: 256MiB\n' >"/etc/berm/policies/$demo_policy.yaml"

    demo_python
    demo_destruction
    demo_loop
    demo_memory
}
