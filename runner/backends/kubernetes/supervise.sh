# shellcheck shell=bash
# The first process of a cell's pod. It runs run.sh, beside it, and tells how that ended as JSON in the
# termination message. The timeout is kept here, so it holds with no client watching.
#
# It traps no signal. When the pod is taken away, the script is killed together with it and no result is
# written, so a script that dies of an eviction is never taken for a failing one.
#
#   supervise.sh TIMEOUT|interactive online|offline RETURNED_BYTES
timeout=$1
network=$2
report=/dev/termination-log
command=(bash "${0%/*}/run.sh")

if [ "$network" = offline ]; then
    # A network policy would do nothing, silently, on many clusters. Loopback starts out down.
    loopback_up='import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP'
    # shellcheck disable=SC2016
    isolated=(unshare --map-root-user --net bash -c 'python -c "$0" && exec "$@"' "$loopback_up")
    if ! "${isolated[@]}" true; then
        echo '{"networked": true}' >"$report"
        exit 1
    fi
    command=("${isolated[@]}" "${command[@]}")
fi

# GKE mounts the driver here and leaves it to the image to look.
if [ -d /usr/local/nvidia/lib64 ]; then
    export PATH=$PATH:/usr/local/nvidia/bin
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64
fi
ulimit -c 0
[ "$timeout" != interactive ] || exec "${command[@]}"

pause() { read -rt "$1" <> <(:); } # no `sleep` process for the script to come across
now() { read -r uptime _ </proc/uptime && echo "$uptime"; }

# What the script left running would hold its output open. Only the supervisor is in process group 1.
end_strays() {
    [ $$ = 1 ] || return 0
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" || continue
        read -r _ _ group _ <<<"${line##*) }"
        [ "$group" = 1 ] || kill -KILL "${line%% *}"
    done
}

supervise() {
    set -m # gives the script a process group, and does not make it ignore SIGINT
    began=$(now)
    "${command[@]}" </dev/null 2>&1 &
    script=$!
    (
        pause "$timeout"
        kill -ABRT -- "-$script" # Python's fault handler then shows where the hang is
        pause 2
        kill -KILL -- "-$script"
    ) &
    wait "$script"
    code=$?
    ended=$(now)
    end_strays
    oom_kills=$(cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control | grep -c '^oom_kill [1-9]')
    printf '{"exit_code": %d, "began": %s, "ended": %s, "oom_kills": %d}' \
        "$code" "$began" "$ended" "$oom_kills" >"$report"
}

# The kubelet serves only the newest part of a long log, which may be empty. So the end of the output,
# where the error is, is held back until the pod ends.
supervise 2>/dev/null | {
    head -c 2000000
    tail -c $((4000000 + $3))
}
