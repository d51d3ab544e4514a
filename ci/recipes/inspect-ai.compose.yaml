services:
  default:
    image: sandproof-box
    x-local: true
    command: tail -f /dev/null
    init: true
    network_mode: none
    stop_grace_period: 1s
    user: "1000:1000"
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    pids_limit: 64
    mem_limit: 256m
    memswap_limit: 256m
    cpus: 1
