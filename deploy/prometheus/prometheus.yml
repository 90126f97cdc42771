# The rules know the servers by the job name skerry.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: skerry
    # A server takes plain HTTP from its own machine. From another, add:
    #   scheme: https
    #   tls_config: {ca_file: ca.crt}
    static_configs:
      - targets: ["127.0.0.1:7400"]
  # Agents serve their metrics on loopback, unless --listen says otherwise.
  - job_name: skerry-agent
    static_configs:
      - targets: ["127.0.0.1:7401"]
