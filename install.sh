#!/bin/sh
# Install this checkout as an isolated tool, then run `sagent` with any arguments given.
# It is safe to run again: with nothing changed it only hands the arguments on.
# SAGENT_EXTRAS=mcp,acp,slack,discord,nats adds any of those SDKs, which later runs keep.
set -eu

source=$(cd "$(dirname "$0")" && pwd -P)
venv="${XDG_DATA_HOME:-$HOME/.local/share}/sagent/venv"
bin="${XDG_BIN_HOME:-$HOME/.local/bin}"

say() { printf '%s\n' "$@" >&2; }
die() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null 2>&1; }

# Run a command as root, but only once the person has seen it and said yes.
as_root() {
    why=$1 command=$2
    if [ "$(id -u)" = 0 ]; then runner=; else runner=sudo; fi
    say "$why" "  ${runner:+sudo }sh -c '$command'"
    [ -t 0 ] || { say "Run that, then this script again."; return 1; }
    printf 'Run that now? [y/N] ' >&2
    read -r answer || return 1
    case $answer in [yY]*) $runner sh -c "$command" >&2 ;; *) return 1 ;; esac
}

check_git() {
    has git || die "git is not installed." "Install git 2.38 or later, then run this again."
    git version | awk '{ split($3, v, "."); exit !(v[1] > 2 || v[2] >= 38) }' ||
        die "$(git version) is too old." "Install git 2.38 or later, then run this again."
}

is_new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null; }

find_python() {
    for name in python3 python3.15; do
        # By its path: to uv, the name python3 means any version.
        if is_new_enough $name; then python=$(command -v $name); return; fi
    done
    has uv || die "Python 3.15 or later is not installed." "Install it, or uv, then run this again."
    python='>=3.15'
    uv run --quiet --no-project --python "$python" python -c '' ||
        die "uv could not get Python 3.15." "Install it, then run this again."
}

# An install on an older Python waits aside while its replacement is built, and comes back if that fails.
restore_earlier() { if [ -d "$venv.earlier" ]; then rm -rf "$venv"; mv "$venv.earlier" "$venv"; fi; }

install_sagent() {
    restore_earlier
    stamp=$(cd "$source" && { find src -type f ! -name '*.pyc' -exec cksum {} + | sort; cat pyproject.toml constraints.txt; } | cksum)
    extras=$(echo "$(cat "$venv/extras" 2>/dev/null) ${SAGENT_EXTRAS:-}" | tr ', ' '\n\n' | grep . | sort -u | paste -sd, -)
    stamp="$stamp$extras" wanted=".${extras:+[$extras]}"
    if is_new_enough "$venv/bin/python"; then
        if [ "$(cat "$venv/stamp" 2>/dev/null)" = "$stamp" ]; then return; fi
        python=$venv/bin/python
    else
        find_python
        trap restore_earlier EXIT
        trap 'exit 130' HUP INT TERM
        if [ -d "$venv" ]; then mv "$venv" "$venv.earlier"; fi
    fi
    say "Installing sagent into $venv, which takes a minute or two ..."
    # Always from this folder: the name sagent in the package index belongs to another project.
    if has uv; then
        [ -d "$venv" ] || uv venv --quiet --no-project --python "$python" "$venv"
        (cd "$source" && uv pip install --quiet --compile-bytecode --python "$venv/bin/python" \
            --reinstall-package sagent-colleague -c constraints.txt "$wanted")
    else
        "$venv/bin/python" -m pip --version >/dev/null 2>&1 || "$python" -m venv "$venv" >/dev/null ||
            die "Python cannot make a virtual environment." "Install uv, or the package python3-venv, then run this again."
        (cd "$source" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -c constraints.txt "$wanted") >&2
        "$venv/bin/python" -m pip uninstall --quiet --yes setuptools pip >/dev/null 2>&1 # a fifth of the size
    fi
    rm -rf "$venv"/lib/python*/site-packages/pygments/lexers/__pycache__ # 4 MB; the few that are used compile again
    echo "$extras" >"$venv/extras"
    echo "$stamp" >"$venv/stamp"
    if [ -d "$venv.earlier" ]; then mv "$venv.earlier" "$venv/replaced"; fi # in one step, so that no half of it comes back
    rm -rf "$venv/replaced"
}

link_command() {
    if [ -e "$bin/sagent" ] && [ "$(readlink "$bin/sagent")" != "$venv/bin/sagent" ]; then
        say "$bin/sagent is another program, and was left alone. This one is $venv/bin/sagent."
    elif [ ! -e "$bin/sagent" ]; then
        mkdir -p "$bin"
        ln -sf "$venv/bin/sagent" "$bin/sagent"
        case ":$PATH:" in *":$bin:"*) ;; *) say "To run it as \`sagent\`, put it on your PATH: export PATH=\"$bin:\$PATH\"" ;; esac
    fi
}

sandbox_works() { bwrap --unshare-all --ro-bind / / true 2>/dev/null; }

install_sandbox() {
    if ! has bwrap; then
        if has apt-get; then command='apt-get update -qq && apt-get install -y bubblewrap'
        elif has dnf; then command='dnf install -y bubblewrap'
        elif has pacman; then command='pacman -S --noconfirm bubblewrap'
        elif has zypper; then command='zypper install -y bubblewrap'
        elif has apk; then command='apk add bubblewrap bash'
        else say "Install the package bubblewrap."; return 1
        fi
        as_root "Tasks run in a sandbox, which needs bubblewrap:" "$command" || return 1
    fi
    if ! sandbox_works && [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]; then
        profile="abi <abi/4.0>,\\nprofile sagent-bwrap $(command -v bwrap) flags=(unconfined) {\\n  userns,\\n}\\n"
        as_root "AppArmor keeps bubblewrap from making its sandbox. This profile lets it:" \
            "printf \"$profile\" > /etc/apparmor.d/sagent-bwrap && apparmor_parser -r /etc/apparmor.d/sagent-bwrap" || return 1
    fi
    sandbox_works
}

case $(uname -s) in
    Linux) sandbox_works || install_sandbox || say "There is no working sandbox yet, so tasks will be refused. \`sagent doctor\` has the fix." ;;
    Darwin) ;;
    *) die "sagent runs on Linux and macOS." "On Windows, run this in WSL 2." ;;
esac
check_git
install_sagent
link_command

[ $# -eq 0 ] || exec "$venv/bin/sagent" "$@"
say "sagent is installed. In a repository of yours, run: sagent chat"
