# Sourced by the set-up scripts.

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif ! command -v sudo >/dev/null; then
    return 1
  elif [ -t 0 ]; then
    sudo "$@"
  else
    sudo -n "$@"
  fi
}

# Fails where there is no apt, or no right to use it.
apt_install() {
  command -v apt-get >/dev/null && as_root true || return 1
  echo "Installing $*"
  if [ -z "${apt_is_updated:-}" ]; then
    as_root apt-get update -qq || true # one unreachable source need not stop the others
    apt_is_updated=yes
  fi
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}
