#!/usr/bin/env bash
# limited.sh LIMIT FILE COMMAND...: runs a command in a new cgroup with that much memory, once the file has
# left the page cache. Pages that were cached before would not count against the limit.
set -euo pipefail
if [[ -d /sys/fs/cgroup/memory ]]; then
  group=/sys/fs/cgroup/memory/dwell-bench-$$ limit=memory.limit_in_bytes
else
  group=/sys/fs/cgroup/dwell-bench-$$ limit=memory.max
fi
mkdir "$group"
trap 'rmdir "$group"' EXIT
echo "$1" >"$group/$limit"
dd if="$2" iflag=nocache count=0 status=none
(echo "$BASHPID" >"$group/cgroup.procs" && exec "${@:3}")
