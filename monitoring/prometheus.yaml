# A Prometheus for a plant's stations. The rules and the dashboard expect the job to be named depthgate.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: depthgate
    # On each station: depthgate password --config FILE --user prometheus --role viewer
    basic_auth: {username: prometheus, password_file: depthgate.password}
    static_configs:
      - targets: ["192.168.0.21:8080"]
        labels: {instance: line1}
      - targets: ["192.168.0.22:8080"]
        labels: {instance: line2}
