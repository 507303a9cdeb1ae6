# An example configuration of Prometheus. Its paths are relative to this file.
rule_files:
  - alerts.yml

scrape_configs:
  # The alert HeadsyncDown selects this job by name.
  - job_name: headsync
    scrape_interval: 30s
    authorization:
      # The token from `headsync token create prometheus --role viewer`.
      credentials_file: headsync-token
    static_configs:
      - targets: ["127.0.0.1:8080"]
