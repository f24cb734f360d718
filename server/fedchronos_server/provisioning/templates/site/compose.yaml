# One market's site. Build its image first, as docs/containers.md says, then: docker compose up -d
name: fedchronos-site

x-site: &site
  image: ${FEDCHRONOS_IMAGE:-fedchronos-site}
  pull_policy: never
  user: ${FEDCHRONOS_USER:-1000:1000} # the owner of this folder
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  worker: # holds the prices, and has no network
    <<: *site
    command: fedchronos site worker /site
    volumes: [".:/site"]
    network_mode: none
    runtime: ${FEDCHRONOS_RUNTIME:-runc} # nvidia, for a GPU or a Jetson
    group_add: [video] # a Jetson's GPU belongs to this group
  node: # runs the server's code, and has no prices
    <<: *site
    command: fedchronos site node /site
    volumes: ["./node:/site/node:ro"]
  clerk: # for single commands: docker compose run --rm clerk fedchronos site status /site
    <<: *site
    command: fedchronos site check /site
    volumes: [".:/site"]
    runtime: ${FEDCHRONOS_RUNTIME:-runc}
    group_add: [video]
    restart: "no"
    profiles: [clerk]
