# Example Prometheus rules. Every instance reports the whole deployment, so these take the maximum.
groups:
  - name: spamd
    rules:
      - alert: SpamdDown
        # A failed scrape leaves no series, whatever the job is called.
        expr: absent(spamd_workers) or max(spamd_workers) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "spamd or its Redis is not answering, the token is refused, or no worker runs."}
      - alert: SpamdBehind
        expr: max by (stream) (spamd_backlog_age_seconds) > 60
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Entries of {{ $labels.stream }} wait for over a minute."}
      - alert: SpamdRedisNearlyFull
        expr: max(spamd_redis_used_bytes / (spamd_redis_limit_bytes > 0)) > 0.9
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Redis is nearly full. When it is, producers are refused and labels may wait. `spamd status` shows what takes the room."}
      - alert: SpamdLostEntries
        expr: max(increase(spamd_lost_total[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "Something other than spamd deletes unfinished entries."}
      - alert: SpamdRejects
        expr: max by (stream) (increase(spamd_rejects_total[15m])) > 10
        labels: {severity: ticket}
        annotations: {summary: "Entries of {{ $labels.stream }} are rejected. `spamd rejects` shows why."}
      - alert: SpamdOftenUnsure
        expr: >
          sum by (model) (rate(spamd_verdicts_total{sureness="unsure"}[1h]))
          / sum by (model) (rate(spamd_verdicts_total[1h])) > 0.3
        for: 6h
        labels: {severity: ticket}
        annotations: {summary: "The model {{ $labels.model }} needs more labels."}
      - alert: SpamdQueueWaits
        expr: max by (model) (spamd_queue_age_seconds) > 86400 or max by (model) (spamd_queue_messages) > 1000
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The queue of the model {{ $labels.model }} is long or old. `spamd queue` lists it."}
      - alert: SpamdQueueDrops
        expr: max by (model) (increase(spamd_dropped_total[1h])) > 0
        labels: {severity: ticket}
        annotations: {summary: "Messages left the queue of the model {{ $labels.model }} without a decision."}
