"""Run a command, and print its seconds, its peak resident bytes and its exit code.

This is a small process of its own because Linux counts a parent's memory in its child's peak.
"""

import os
import sys
import time

start = time.perf_counter()
silence = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[silence])
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - start
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(seconds, peak, os.waitstatus_to_exitcode(status))
