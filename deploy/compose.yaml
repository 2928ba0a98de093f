# docker compose -f deploy/compose.yaml run --rm guanjia setup
# docker compose -f deploy/compose.yaml up --detach
name: guanjia

services:
  guanjia:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 15s
    # The sandbox needs no capability. `doctor` shows whether it works in this container.
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    tmpfs: ["/tmp:exec"]
    volumes: ["data:/data"]
    logging:
      options: {max-size: 5m, max-file: "3"}

volumes:
  data:
