# Scrapes the server and the workers of docker-compose.yml. See docs/operations.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yaml

scrape_configs:
  - job_name: truerun
    authorization:
      credentials_file: /run/secrets/truerun_token
    # Docker gives one address for each replica of a service.
    dns_sd_configs:
      - names: [server, worker]
        type: A
        port: 4747
