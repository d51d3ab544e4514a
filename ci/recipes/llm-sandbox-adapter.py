"""Runs the Python on stdin with llm-sandbox's Docker backend, in the image that the first argument names."""

import sys

from llm_sandbox import SandboxSession  # type: ignore[import-untyped]
from llm_sandbox.exceptions import SandboxTimeoutError  # type: ignore[import-untyped]

LIMITS = {"network_mode": "none", "mem_limit": "256m", "memswap_limit": "256m", "pids_limit": 64}
# Docker's usual stop waits 10 s for a program that ignores SIGTERM.
LIMITS |= {"user": "65534:65534", "stop_signal": "SIGKILL"}
LIMITS |= {"cap_drop": ["ALL"], "cap_add": ["CHOWN"]}
# Its usual folder, /sandbox, is one that only root can make.
SETTINGS = {"workdir": "/tmp", "keep_template": True, "skip_environment_setup": True}

with SandboxSession(image=sys.argv[1], runtime_configs=LIMITS, **SETTINGS) as box:
    try:
        result = box.run(sys.stdin.read(), timeout=5)
    except SandboxTimeoutError:
        sys.exit(124)
print(result.stdout, end="")
print(result.stderr, end="", file=sys.stderr)
sys.exit(result.exit_code)
