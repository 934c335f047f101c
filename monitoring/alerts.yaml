# Alerts for depthgate stations. A critical one means that parts are not being inspected, or not being signalled.
groups:
  - name: depthgate
    rules:
      - alert: DepthgateDown
        expr: up{job="depthgate"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Check its power, its network and its service."

      - alert: DepthgateNotReady
        expr: depthgate_state{state="ready"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its page says why."

      - alert: DepthgateStalled
        expr: rate(depthgate_heartbeat_total[1m]) == 0 and on (instance) depthgate_state{state="ready"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The inspection loop of {{ $labels.instance }} stands still."

      # A station that fails and is started again within seconds is up at most scrapes.
      - alert: DepthgateRestarting
        expr: changes(process_start_time_seconds{job="depthgate"}[15m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Read its journal."

      - alert: DepthgateLinkDown
        expr: depthgate_alarm{alarm=~"broker|broker_refuses|modbus|sparkplug|opcua|opcua_client|ethernet_ip|s7"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has the alarm {{ $labels.alarm }}, so the PLC may get no verdicts."

      - alert: DepthgateAlarm
        expr: depthgate_alarm{alarm!~"broker|broker_refuses|modbus|sparkplug|opcua|opcua_client|ethernet_ip|s7"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has the alarm {{ $labels.alarm }}."

      # A share says little of fewer than 50 parts.
      - alert: DepthgateFaults
        expr: |
          sum by (instance) (increase(depthgate_verdicts_total{verdict="fault"}[10m]))
            / (sum by (instance) (increase(depthgate_verdicts_total[10m])) >= 50) > 0.02
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot inspect {{ $value | humanizePercentage }} of its parts."

      - alert: DepthgateRejects
        expr: |
          sum by (instance) (increase(depthgate_verdicts_total{verdict="reject"}[30m]))
            / (sum by (instance) (increase(depthgate_verdicts_total[30m])) >= 50) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects {{ $value | humanizePercentage }} of its parts."

      - alert: DepthgateNearDeadline
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (rate(depthgate_age_seconds_bucket[10m])))
            > on (instance) 0.8 * depthgate_deadline_seconds
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest verdicts of {{ $labels.instance }} take over 80% of its deadline."

      # Other queues drop by design, such as that of recent passes on a fast line.
      - alert: DepthgateLosingResults
        expr: increase(depthgate_drops_total{queue=~"record|history"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost results from its {{ $labels.queue }}."
