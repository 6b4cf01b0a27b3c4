# shellcheck shell=bash
# What control-plane and node share. Both run with the state directory as working directory.

die() { echo "error: $*" >&2; exit 1; }
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2; exit 1; }
admin() { kubectl --kubeconfig kubeconfig --cache-dir kubectl-cache --request-timeout 10s "$@"; }

# before MINOR: succeeds if the Kubernetes on PATH is older than 1.MINOR.
before() { (($(kube-apiserver --version | cut -d. -f2) < $1)); }

# A port that is free now. It is below the ephemeral range, so no outgoing connection takes it
# while its server starts or restarts.
free_port() {
  python3 - <<'END'
import random, socket
for port in random.sample(range(20000, 32000), 100):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        continue
    print(port)
    break
else:
    raise SystemExit("error: no free port on 127.0.0.1")
END
}

# start NAME COMMAND...: runs a server that outlives this script. Its proxy is a port on which
# nothing can listen, so image pulls and webhook calls reach only loopback and pods. (A name in
# .svc is dialled at its endpoints.)
start() {
  local name=$1
  shift
  HTTPS_PROXY=http://127.0.0.1:0 HTTP_PROXY=http://127.0.0.1:0 NO_PROXY=.svc,10.244.0.0/16 \
    setsid "$@" </dev/null >>"$name.log" 2>&1 &
  echo $! >"$name.pid"
}

# A pid file can outlast its process, and the number be reused: ours are those that run here.
running() { [[ -s $1.pid && /proc/$(<"$1.pid")/cwd -ef . ]]; }

# stop NAME: kills a server, and returns when its ports are free.
stop() {
  local deadline=$((SECONDS + 30)) pid
  if running "$1"; then
    pid=$(<"$1.pid")
    kill -KILL "$pid" 2>/dev/null || true
    until exited "$pid"; do
      ((SECONDS < deadline)) || die "$1 (process $pid) does not stop"
      sleep 0.05
    done
  fi
  rm -f "$1.pid"
}

# In a container, often nothing reaps orphans, so a lone zombie counts as gone.
exited() {
  local status
  status=$(cat "/proc/$1/status" 2>/dev/null) || return 0
  [[ $status == *$'State:\tZ'* && $status == *$'Threads:\t1\n'* ]]
}

# await NAME COMMAND...: waits for the command to succeed, while the server NAME lives.
await() {
  local name=$1 deadline=$((SECONDS + 120)) output
  shift
  until output=$("$@" 2>&1); do
    if ((SECONDS > deadline)) || ! running "$name"; then
      tail -n 15 "$name.log" >&2
      die "$name did not come up: ${output:-$* failed}"
    fi
    sleep 0.2
  done
}
