# The federation's server. Build its image first, as docs/containers.md says, then: docker compose up -d
name: fedchronos-server

services:
  server:
    image: fedchronos-server
    pull_policy: never
    command: fedchronos server start /server
    user: ${FEDCHRONOS_USER:-1000:1000} # the owner of this folder
    volumes: [".:/server"]
    ports: ["{{ port }}:{{ port }}"] # the gate; never publish the control port
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
