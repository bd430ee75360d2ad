# Scrapes `rqprio serve`. Every dashboard on one Redis reports the same figures, so scrape only one.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: rqprio
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/rqprio-token # Holds the value of RQPRIO_TOKEN.
    static_configs:
      - targets: ["rqprio-dashboard:8000"]
